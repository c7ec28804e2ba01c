"""`_SUCCESS`. The hours here are long past, so what holds one back is made with records of that time."""

import json
from datetime import UTC, datetime
from typing import Any

import msgpack

from harness import Pipeline, eventually

HOUR_END = int(datetime(2026, 3, 1, 11, tzinfo=UTC).timestamp() * 1000)
IN_HOUR = HOUR_END - 60_000


def record(stream: str, number: int, received: int, event_type: str = "t", payload: object = None) -> bytes:
    fields = {"id": f"{stream * 32}-{number}", "type": event_type, "received_time": received}
    return bytes(msgpack.packb({"v": 1, **fields, "payload": json.dumps(payload or {}).encode()}))


def heartbeat(stream: str, number: int, received: int, **news: object) -> bytes:
    return record(stream, number, received, "metricsd_heartbeat", {"agent": f"master-{stream}", **news})


def marker(pipeline: Pipeline) -> Any:
    return pipeline.lake.marker("t", "2026-03-01", "10")


def assert_held_back(pipeline: Pipeline, rows: int) -> None:
    """Idle flushes reach the log only while an hour waits, and each is followed by a look at the hour."""
    pipeline.lake.wait_for_rows("t", rows)
    entries = len(pipeline.lake.keys("_streamx/log"))
    eventually(
        lambda: marker(pipeline) or len(pipeline.lake.keys("_streamx/log")) >= entries + 3, "more flushes"
    )
    assert marker(pipeline) is None


def test_a_late_row_goes_to_its_hour_and_refreshes_the_marker(pipeline: Pipeline) -> None:
    agent = pipeline.agent()
    pipeline.worker()
    agent.post_lines("t", [{}, {}], event_time=IN_HOUR)
    first = eventually(lambda: marker(pipeline), "the marker")
    assert (first["rows"], first["files"], first["silent_agents"]) == (2, 1, [])
    agent.post("t", {}, event_time=IN_HOUR)
    eventually(lambda: marker(pipeline)["rows"] == 3, "a new marker")
    assert pipeline.lake.count("t") == 3
    assert {row["agent"] for row in pipeline.lake.rows("metricsd_heartbeat")} == {
        pipeline.lake.rows("t")[0]["agent_host"]
    }


def test_a_lagging_agent_holds_the_hour_and_an_empty_partition_does_not(pipeline: Pipeline) -> None:
    topic = pipeline.topic.create(partitions=3)
    topic.produce([record("a", 0, IN_HOUR), heartbeat("a", 1, HOUR_END)], partition=0)
    topic.produce([heartbeat("b", 0, IN_HOUR)], partition=1)
    pipeline.worker()
    assert_held_back(pipeline, rows=1)
    # Its heartbeat has passed the hour, but tells of an event that is still on its way.
    topic.produce([heartbeat("b", 2, HOUR_END, sealed=True)], partition=1)
    pipeline.lake.wait_for_rows("metricsd_heartbeat", 3)
    assert_held_back(pipeline, rows=1)
    topic.produce([record("b", 1, IN_HOUR)], partition=0)
    finished = eventually(lambda: marker(pipeline), "the marker")
    assert (finished["rows"], finished["silent_agents"], finished["incomplete_agents"]) == (2, [], [])


def test_a_silent_agent_is_named_once_its_lateness_has_passed(pipeline: Pipeline) -> None:
    parked = heartbeat("b", 1, HOUR_END, parked_ids=[f"{'b' * 32}-0"])
    pipeline.topic.create().produce([heartbeat("a", 0, IN_HOUR), record("a", 1, IN_HOUR), parked])
    pipeline.worker("--lateness", "3s")
    finished = eventually(lambda: marker(pipeline), "the marker")
    assert (finished["rows"], finished["silent_agents"], finished["incomplete_agents"]) == (
        1,
        ["master-a"],
        ["master-b"],
    )
    (row,) = pipeline.lake.rows("t")
    assert (datetime.fromisoformat(finished["finished_at"]) - row["written_time"]).total_seconds() >= 3
