"""What an agent writes: a spool, and Kafka records."""

import json
import random
import shutil
from pathlib import Path
from typing import Any

import msgpack

from harness import Agent, Pipeline, eventually, query_events

from . import FOR_EVER

# In the hour of the sample queries, and after them.
TIME = query_events.millis(600)
COMPRESSIONS = ("none", "snappy", "zstd", "lz4", "gzip")
NOWHERE = "127.0.0.1:1"
HOST = "agent_host=master-1"


def _start_agent(pipeline: Pipeline, *arguments: str) -> Agent:
    rules = (f'--pipeline={{ type = "{name}", compressor = "{name}" }}' for name in COMPRESSIONS)
    return pipeline.agent("--dimension", HOST, *rules, *arguments)


def _post_samples(agent: Agent) -> dict[str, list[dict[str, Any]]]:
    """An event in each compression and format. Returns the rows that they must become, by table."""
    payload = {"Job ID": 7, "share": 0.25, "done": True, "user": {"name": "é" * 40}, "tags": [1, 2]}
    row = {"job_id": 7, "share": 0.25, "done": True, "user_name": "é" * 40, "tags": "[1,2]"}
    bodies = {"json": json.dumps(payload, separators=(",", ":")).encode(), "msgpack": msgpack.packb(payload)}
    rows: dict[str, list[dict[str, Any]]] = {}
    for name in COMPRESSIONS:
        for form, body in bodies.items():
            headers = {"Content-Type": f"application/{form}"}
            (event_id,) = agent.post(name, body, headers, team="etl", event_time=TIME).ids
            common = {"event_id": event_id, "event_time": TIME, "team": "etl", "agent_host": "master-1"}
            rows.setdefault(name, []).append(row | common)
    (event_id,) = agent.post("none", b"plain text", event_time=TIME).ids
    rows["none"].append({"event_id": event_id, "event_time": TIME, "payload": "plain text"})
    return rows


def make_records(pipeline: Pipeline, folder: Path) -> dict[str, Any]:
    pipeline.topic.create(partitions=1)
    agent = _start_agent(pipeline)
    rows = _post_samples(agent)
    assert agent.stop() == 0
    values = pipeline.topic.values()
    assert {msgpack.unpackb(value)["compression"] for value in values} == set(COMPRESSIONS)
    folder.mkdir(parents=True)
    for number, value in enumerate(values):
        (folder / f"{number:02}.msgpack").write_bytes(value)
    return {"rows": rows, "agent": "master-1", "count": len(values)}


def make_spool(pipeline: Pipeline, folder: Path) -> dict[str, Any]:
    """Of three starts: one is shipped but for a parked event, one only ships, and the last is killed."""
    topic = pipeline.topic.create(partitions=1, settings={"max.message.bytes": "4000"})
    brokers, topic.brokers = topic.brokers, NOWHERE
    agent, keys = _start_agent(pipeline, *FOR_EVER), {}

    def restart(to: str) -> None:
        agent.command[agent.command.index("--brokers") + 1] = to
        agent.start()

    def post_with_key(key: str) -> dict[str, Any]:
        (keys[key],) = agent.post("keyed", {}, {"Idempotency-Key": key}).ids
        return {"event_id": keys[key]}

    post_with_key("shipped")
    text = random.Random(1).randbytes(4500).hex()
    (parked,) = agent.post("large", text.encode()).ids
    agent.kill()
    restart(brokers)
    eventually(
        lambda: any(agent.spool.rglob("*.parked")) and any(agent.spool.rglob("*.receipts")), "shipping"
    )
    agent.stop()
    restart(NOWHERE)
    rows = _post_samples(agent) | {"keyed": [post_with_key("unshipped")]}
    rows["large"] = [{"event_id": parked, "payload": text}]
    agent.kill()
    shutil.copytree(agent.spool, folder, ignore=shutil.ignore_patterns("lock"))
    return {"topic": topic.name, "dimension": HOST, "rows": rows, "keys": keys}
