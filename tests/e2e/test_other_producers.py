"""Records that did not come from an agent, and types that are not allowed."""

import json

import msgpack

from harness import Pipeline, Topic


def test_plain_json_lands_once_in_its_topics_table(pipeline: Pipeline) -> None:
    listener = Topic(pipeline.topic.brokers).create()
    pipeline.topic.create().produce([b'{"n": 1}', b'{"n": 1}'])
    listener.produce(
        [
            json.dumps(
                {"eventPayload": {"metadata": {"queryId": "q"}, "endTime": "2026-03-01T11:00:00Z"}}
            ).encode()
        ]
    )
    worker = pipeline.worker("--topic", listener.name, "--plain-type", f"{listener.name}=trino")
    table = pipeline.topic.name.replace(".", "_")
    pipeline.lake.wait_for_rows(table, 2)
    assert pipeline.lake.wait_for_rows("trino_query_completed", 1)[0]["query_id"] == "q"

    worker.kill()
    pipeline.topic.produce([b'{"n": 2}'], partition=1)
    worker.start()
    assert sorted(row["n"] for row in pipeline.lake.wait_for_rows(table, 3)) == [1, 1, 2]
    assert len(pipeline.lake.ids(table)) == 3


def test_what_cannot_be_decoded_is_rejected_with_its_bytes_and_reason(pipeline: Pipeline) -> None:
    record = {"v": 1, "id": f"{'a' * 32}-0", "type": "t", "received_time": 1, "payload": b"{}"}
    reasons = {
        b"not json": "neither",
        b"\x81\xa1v": "not a metricsd record",
        msgpack.packb(record | {"v": 2}): "version 2",
        msgpack.packb(record | {"id": "7"}): "an id is",
        msgpack.packb(record | {"type": "../up"}): "must start with a letter",
        msgpack.packb(record | {"id": f"{'a' * 32}-1", "compression": "zstd"}): "not valid zstd",
    }
    pipeline.topic.create().produce(reasons)
    pipeline.worker()
    for row in pipeline.lake.wait_for_rows("rejected", len(reasons)):
        assert reasons[row["payload_bytes"]] in row["reason"]
    assert {key.split("/")[0] for key in pipeline.lake.keys("")} == {"_streamx", "rejected"}


def test_only_allowed_types_get_tables(pipeline: Pipeline) -> None:
    agent = pipeline.agent()
    pipeline.worker("--allow-type", "Good,spark")
    agent.post("good", {})
    agent.post("spark", {"Event": "SparkListenerTaskEnd"})
    faulty = agent.post("faulty_4711", {}).ids
    (row,) = pipeline.lake.wait_for_rows("rejected", 1)
    assert ([row["event_id"]], row["event_type"]) == (faulty, "faulty_4711")
    names = {table["name"] for table in pipeline.lake.report("tables")["tables"]}
    assert names == {"good", "spark_task_end", "rejected", "metricsd_heartbeat"}
