"""The agent against a Kafka that is down, stalled, or refuses."""

import os
import random
import shutil
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from harness import Agent, Lake, Pipeline, Topic, eventually, metricsd
from servicelib import Kafka

MIB = 1 << 20


@pytest.fixture(scope="module")
def broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Kafka]:
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
    }
    with Kafka(tmp_path_factory.mktemp("kafka"), properties) as kafka:
        yield kafka


@pytest.fixture
def pipeline(tmp_path: Path, broker: Kafka) -> Iterator[Pipeline]:
    broker.start()
    with Pipeline(tmp_path, Topic(broker.address()), Lake(tmp_path / "lake")) as parts:
        yield parts


def shipping(agent: Agent) -> Any:
    return agent.request("GET", "/status").json["topics"][0]


def wait_for_failure(agent: Agent, *words: str) -> None:
    eventually(lambda: all(w in (shipping(agent)["failure"] or "") for w in words), f"a failure with {words}")


def post(agent: Agent, count: int = 100) -> list[str]:
    return agent.post_lines("jobs", ({"n": n} for n in range(count))).ids


def assert_each_lands_once(pipeline: Pipeline, ids: list[str]) -> None:
    pipeline.worker()
    assert pipeline.lake.wait_for_ids("jobs", ids) == set(ids)


def test_it_starts_and_accepts_while_kafka_is_down_and_drains_afterwards(
    pipeline: Pipeline, broker: Kafka
) -> None:
    broker.stop(kill=True)
    agent = pipeline.agent()
    ids = post(agent)
    wait_for_failure(agent, f"Kafka at {broker.address()}", "Connection refused")
    assert broker.address() in agent.log
    assert agent.request("GET", "/readyz").status == 200

    broker.start()
    agent.wait_until_shipped()
    assert shipping(agent)["failure"] is None
    assert "works again" in agent.log
    assert_each_lands_once(pipeline, ids)


def test_a_broker_stalled_past_every_timeout_and_a_killed_agent_lose_nothing(
    pipeline: Pipeline, broker: Kafka
) -> None:
    agent = pipeline.agent("--kafka", "message.timeout.ms=2000", "--kafka", "socket.timeout.ms=2000")
    ids = post(agent)
    agent.wait_until_shipped()
    assert broker.pid
    os.kill(broker.pid, signal.SIGSTOP)
    try:
        ids += post(agent)
        wait_for_failure(agent, f"Kafka at {broker.address()}")
        ids += post(agent)
        agent.kill()
    finally:
        os.kill(broker.pid, signal.SIGCONT)
    agent.start()
    ids += post(agent)
    assert_each_lands_once(pipeline, ids)


def test_a_spool_far_over_memory_and_over_a_lowered_limit_drains(pipeline: Pipeline, tmp_path: Path) -> None:
    spooled_mib, lines = 640, [b"x" * (16 << 10)] * 256
    with Agent(tmp_path / "agent", "--brokers", "127.0.0.1:1", "--topic", pipeline.topic.name) as agent:
        events = sum(len(agent.post_lines("jobs", lines).ids) for _ in range(spooled_mib // 4))
    agent.command += ["--spool-limit", "8MiB"]
    with agent:
        refused = agent.post("jobs", {})
        assert (refused.status, "--spool-limit" in refused.json["error"]) == (503, True)

    with Agent(agent.folder, *pipeline.topic.flags, "--spool-limit", "8MiB") as agent:
        agent.wait_until_shipped()
        assert agent.metric("metricsd_shipped_events_total") >= events
        assert agent.peak_memory_mib() < spooled_mib / 10
        assert agent.post("jobs", {}).status == 200
        eventually(lambda: len(list(agent.spool.rglob("*.seg"))) == 1, "the segments to be freed")


def test_a_disk_that_fills_while_kafka_is_down_recovers_unaided(pipeline: Pipeline, broker: Kafka) -> None:
    # Unlike the disk under the tests, this one has a steady amount of free space.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        reserve = shutil.disk_usage(folder).free - 8 * MIB
        broker.stop(kill=True)
        with Agent(Path(folder), *pipeline.topic.flags, "--spool-reserve", str(reserve)) as agent:
            ids, lines = [], [{"text": "x" * 10_000}] * 100
            while (reply := agent.post_lines("jobs", lines)).status == 200:
                ids += reply.ids
            assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
            assert "disk is full" in reply.json["error"]
            assert agent.request("GET", "/readyz").status == 503

            broker.start()
            eventually(lambda: len(list(agent.spool.rglob("*.seg"))) == 1, "the shipped segment to be freed")
            ids += agent.post_lines("jobs", lines).ids
            assert agent.request("GET", "/readyz").status == 200
            assert_each_lands_once(pipeline, ids)


def test_an_event_over_the_known_limit_is_refused_between_small_ones(pipeline: Pipeline) -> None:
    pipeline.topic.create(settings={"max.message.bytes": "100000"})
    agent = pipeline.agent()
    ids = post(agent)
    agent.wait_until_shipped()
    refused = agent.post("jobs", random.randbytes(200_000))
    assert (refused.status, "max.message.bytes" in refused.json["error"]) == (413, True)
    assert_each_lands_once(pipeline, ids + post(agent))


def test_an_event_over_a_lowered_limit_is_parked_until_the_limit_is_raised(pipeline: Pipeline) -> None:
    agent = pipeline.agent()
    small = post(agent)
    agent.wait_until_shipped()
    pipeline.topic.configure("max.message.bytes", "100000")
    payload = random.randbytes(200_000)
    before, large, after = agent.post_lines("jobs", [{}, payload.hex().encode(), {}]).ids
    small += [
        before,
        after,
        *agent.post_lines("jobs", ({"n": random.randbytes(500).hex()} for _ in range(1000))).ids,
    ]
    assert_each_lands_once(pipeline, small)
    assert shipping(agent)["parked_ids"] == [large]

    status = metricsd("status", "--to", agent.address)
    assert (status.returncode, "max.message.bytes" in status.stdout) == (1, True)
    drain = metricsd("drain", "--to", agent.address)
    assert (drain.returncode, "1 parked" in drain.stderr) == (1, True)
    listing = metricsd("spool", "--spool", agent.spool)
    assert (listing.returncode, large in listing.stdout) == (0, True)

    agent.kill()
    agent.start()
    assert shipping(agent)["parked_ids"] == [large]
    pipeline.topic.configure("max.message.bytes", "1000000")
    pipeline.lake.wait_for_ids("jobs", [*small, large])
    assert pipeline.lake.query("jobs", f"SELECT payload FROM t WHERE event_id = '{large}'") == [
        (payload.hex(),)
    ]
    eventually(lambda: not list(agent.spool.rglob("*.parked")), "the parked file to go")
    assert metricsd("drain", "--to", agent.address).returncode == 0


@pytest.mark.parametrize("operation", [AclOperation.WRITE, AclOperation.ALL])
def test_events_are_held_and_flagged_while_access_is_denied(
    pipeline: Pipeline, operation: AclOperation
) -> None:
    topic, agent = pipeline.topic, pipeline.agent()
    ids = post(agent)
    agent.wait_until_shipped()
    who = (ResourceType.TOPIC, topic.name, ResourcePatternType.LITERAL, "User:*", "*")
    allow, deny = (*who, AclOperation.ALL, AclPermissionType.ALLOW), (*who, operation, AclPermissionType.DENY)
    for created in topic.admin.create_acls([AclBinding(*allow), AclBinding(*deny)]).values():
        created.result()

    def is_flagged() -> bool:
        ids.extend(post(agent, 1))
        return "authorization failed" in (shipping(agent)["failure"] or "").lower()

    eventually(is_flagged, "the denial to be flagged")
    assert shipping(agent)["unshipped_bytes"] > 0
    for deleted in topic.admin.delete_acls([AclBindingFilter(*deny)]).values():
        deleted.result()
    assert_each_lands_once(pipeline, ids)
    assert "is parked" not in agent.log


def test_a_deleted_topic_is_created_again_with_room_for_large_events(pipeline: Pipeline) -> None:
    agent = pipeline.agent()
    assert agent.post("earlier", {}).status == 200
    agent.wait_until_shipped()
    limit = pipeline.topic.setting("max.message.bytes")
    pipeline.topic.delete()
    assert_each_lands_once(pipeline, post(agent))
    assert (pipeline.topic.partitions, pipeline.topic.setting("max.message.bytes")) == (12, limit)


def test_a_topic_that_becomes_compacted_gets_every_event_under_its_own_key(pipeline: Pipeline) -> None:
    agent = pipeline.agent()
    ids = post(agent)
    agent.wait_until_shipped()
    pipeline.topic.configure("cleanup.policy", "compact")
    later = post(agent, 2000)
    assert_each_lands_once(pipeline, ids + later)
    assert {key.decode() for key in pipeline.topic.record_keys()} >= set(later)
    assert "is parked" not in agent.log
