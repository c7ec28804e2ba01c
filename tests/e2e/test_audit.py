"""`streamx audit`: it names every loss, and cries wolf at nothing."""

import shutil
from typing import Any

import pytest

from harness import Agent, Pipeline, Topic, eventually, streamx


def agent_in(pipeline: Pipeline, *arguments: str) -> Any:
    agents = pipeline.lake.report("audit", *arguments)["agents"]
    return next((agent for agent in agents if agent["agent"] == "master-7"), {"verdict": None})


def wait_for_verdict(pipeline: Pipeline, verdict: str) -> Any:
    return eventually(lambda: (agent := agent_in(pipeline))["verdict"] == verdict and agent, verdict)


def audit(pipeline: Pipeline, *arguments: str) -> tuple[int, str]:
    done = streamx("audit", "--lake", pipeline.lake.location, *arguments, env=pipeline.lake.env)
    return done.returncode, done.stdout + done.stderr


def start_agent(pipeline: Pipeline, *arguments: str) -> Agent:
    return pipeline.agent("--dimension", "agent_host=master-7", *arguments)


def test_an_agent_is_running_then_complete_and_a_kill_alone_is_no_loss(pipeline: Pipeline) -> None:
    agent = start_agent(pipeline)
    pipeline.worker()
    pipeline.lake.wait_for_ids("t", agent.post_lines("t", [{}, {}]).ids)
    assert agent_in(pipeline)["verdict"] == "running"
    agent.kill()
    assert agent_in(pipeline, "--lateness", "1ms")["verdict"] == "unknown_tail"
    assert agent.start().stop() == 0
    found = wait_for_verdict(pipeline, "complete")
    assert (found["starts"], found["arrived"], found["missing"]) == (
        2,
        2 + pipeline.lake.count("metricsd_heartbeat"),
        0,
    )
    assert audit(pipeline)[0] == 0


@pytest.mark.parametrize(
    ("deleted", "clean_stop"), [(0, False), (1, False), (-1, False), ("all", False), (-1, True)]
)
def test_a_deleted_segment_names_its_agent(pipeline: Pipeline, deleted: int | str, clean_stop: bool) -> None:
    # Kafka is out of its reach, and each request fills a segment.
    topic, pipeline.topic = pipeline.topic, Topic("127.0.0.1:1", pipeline.topic.name)
    agent = start_agent(pipeline, "--spool-limit", "64KiB")
    for _ in range(4):
        agent.post("t", b"x" * 5000)
    if clean_stop:
        assert agent.stop() == 0
    agent.kill()
    segments = sorted(agent.spool.rglob("*.seg"))
    assert len(segments) >= 4
    for segment in [segments[deleted]] if isinstance(deleted, int) else segments:
        segment.unlink()

    agent.command[agent.command.index(pipeline.topic.brokers)] = topic.brokers
    pipeline.topic = topic
    agent.start()
    pipeline.worker()
    # Only a clean stop records where a stream ends outside its last segment.
    verdict = "unknown_tail" if deleted == -1 and not clean_stop else "lost"
    wait_for_verdict(pipeline, verdict)
    status, text = audit(pipeline)
    assert (status, "master-7: stream" in text) == (int(verdict == "lost"), True)

    assert audit(pipeline, "--accept", "master-7")[0] == 0
    assert agent_in(pipeline)["verdict"] == "running"


def test_missing_altered_and_unknown_files_are_named(standalone: Pipeline) -> None:
    local = standalone.local()
    for hour in range(3):
        local.post("t", {}, event_time=1_772_362_800 + 3600 * hour)
    assert local.stop() == 0
    assert audit(standalone)[0] == 0
    gone, altered, copied = standalone.lake.files("t")
    gone.unlink()
    altered.write_bytes(altered.read_bytes().replace(b"PAR1", b"PAR2"))
    stray = copied.with_name("copy.parquet")
    shutil.copy(copied, stray)

    missing, changed, unknown = (
        str(path.relative_to(standalone.lake.folder)) for path in (gone, altered, stray)
    )
    files = standalone.lake.report("audit")["files"]
    assert (files["missing"], files["altered"], files["unknown"]) == ([missing], [changed], [unknown])
    status, text = audit(standalone)
    assert (status, f"{missing}: missing" in text) == (1, True)
    assert standalone.lake.report("audit", "--accept", missing)["files"]["missing"] == []
    assert "nothing is missing" in audit(standalone, "--accept", "nobody")[1]
