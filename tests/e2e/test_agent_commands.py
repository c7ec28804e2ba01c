"""`metricsd status`, `drain` and `spool`."""

import json
from collections.abc import Callable
from pathlib import Path

import msgpack
import pytest

from harness import Agent, Load, Pipeline, eventually, metricsd


def settings_of(agent: Agent) -> Path:
    """A file such as `run` takes, with keys that the other commands do not have."""
    path = agent.folder / "metricsd.toml"
    path.write_text(
        f"brokers = 'kafka:9092'\nlisten = '{agent.address}'\nspool = '{agent.spool}'\nheartbeat = '1m'"
    )
    return path


def test_status_and_drain_say_what_is_held_and_why(standalone: Pipeline) -> None:
    agent = standalone.agent()
    agent.post_lines("jobs", [{}] * 3)
    config = ("--config", settings_of(agent))
    eventually(
        lambda: "failing: cannot use Kafka at 127.0.0.1:1" in metricsd("status", *config).stdout, "a cause"
    )
    status = metricsd("status", *config, "--json")
    report = json.loads(status.stdout)
    (topic,) = report["topics"]
    assert (status.returncode, report["accepted_events"], topic["topic"]) == (1, 3, standalone.topic.name)
    assert topic["unshipped_bytes"] > 0
    assert topic["oldest_age_seconds"] > 0

    drain = metricsd("drain", *config, "--timeout", "2s", "--json")
    assert (drain.returncode, json.loads(drain.stdout)["drained"]) == (1, False)
    assert "not drained after 2s" in drain.stderr


def test_drain_ends_under_load_once_earlier_events_are_in_kafka(pipeline: Pipeline) -> None:
    agent = pipeline.agent()
    with Load(agent, pause=0.002, batch=5) as load:
        earlier = eventually(lambda: set(load.acknowledged), "some events")
        drain = metricsd("drain", "--config", settings_of(agent))
        assert drain.returncode == 0, drain.stderr
        assert metricsd("status", "--to", agent.address).returncode == 0
        agent.kill()
    assert {msgpack.unpackb(value)["id"] for value in pipeline.topic.values()} >= earlier


@pytest.mark.parametrize("command", ["status", "drain"])
def test_an_agent_that_is_not_there_is_named(command: str) -> None:
    done = metricsd(command, "--to", "127.0.0.1:1")
    assert (done.returncode, "cannot reach the agent at http://127.0.0.1:1" in done.stderr) == (1, True)


def test_spool_finds_no_damage_beside_an_agent_that_writes_and_frees_segments(pipeline: Pipeline) -> None:
    agent = pipeline.agent("--spool-limit", "256KiB")
    with Load(agent):
        seen: set[str] = set()
        while len(seen) < 40:
            done = metricsd("spool", "--config", settings_of(agent), "--json")
            assert done.returncode == 0, done.stdout + done.stderr
            seen |= {segment["name"] for segment in json.loads(done.stdout)["topics"][0]["segments"]}
    assert agent.stop() == 0
    assert metricsd("spool", "--spool", agent.spool).returncode == 0


def flip(path: Path) -> None:
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


DAMAGE: dict[str, tuple[Callable[[list[Path]], object], str]] = {
    "flipped": (lambda segments: flip(segments[1]), "fail their checksum"),
    "cut": (lambda segments: segments[1].write_bytes(segments[1].read_bytes()[:-9]), "are missing"),
    "first deleted": (lambda segments: segments[0].unlink(), ".seg is missing"),
    "last deleted": (lambda segments: segments[-1].unlink(), ".seg is missing"),
    "ledger": (lambda segments: flip(segments[0].with_name("ledger")), "ledger is damaged"),
    "parked": (lambda segments: segments[0].with_name(f"{'0' * 32}-1.parked").touch(), "cannot be decoded"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_spool_names_damage_and_changes_nothing(standalone: Pipeline, kind: str) -> None:
    agent = standalone.agent("--spool-limit", "160KiB")
    for _ in range(8):
        assert agent.post_lines("jobs", [b"x" * 100] * 60).status == 200
    agent.kill()
    (lane,) = json.loads(metricsd("spool", "--spool", agent.spool, "--json").stdout)["topics"]
    assert lane["damage"] == []
    # The first event of a stream is a heartbeat.
    assert sum(segment["unshipped_events"] for segment in lane["segments"]) == 1 + 8 * 60

    harm, message = DAMAGE[kind]
    harm(sorted(agent.spool.rglob("*.seg")))
    before = {path: path.stat().st_mtime_ns for path in agent.spool.rglob("*")}
    done = metricsd("spool", "--spool", agent.spool)
    assert (done.returncode, message in done.stdout) == (1, True), done.stdout
    assert before == {path: path.stat().st_mtime_ns for path in agent.spool.rglob("*")}


def test_spool_refuses_a_folder_that_is_not_one(tmp_path: Path) -> None:
    done = metricsd("spool", "--spool", tmp_path / "typo")
    assert (done.returncode, "typo (--spool)" in done.stderr) == (1, True)
    assert not (tmp_path / "typo").exists()


def test_a_second_agent_on_a_spool_refuses(standalone: Pipeline) -> None:
    agent = standalone.agent()
    done = metricsd("run", *standalone.topic.flags, "--spool", agent.spool, "--listen", "127.0.0.1:0")
    assert (done.returncode, "in use by another agent" in done.stderr) == (1, True)
