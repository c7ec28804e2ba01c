"""The example consumers in schemas/consumers read what an agent ships."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import msgpack
import pytest

from harness import Pipeline
from servicelib.jvm import small_jvm
from servicelib.packages import Maven, install_all
from servicelib.support import CHECKOUT
from servicelib.tools import system_java

EXAMPLES = CHECKOUT / "schemas/consumers"
JARS = Maven("consumer", ("org.apache.kafka:kafka-clients:4.4.0", "org.msgpack:msgpack-core:0.9.10"))
COMPRESSIONS = ("none", "snappy", "zstd", "lz4", "gzip")


@pytest.mark.parametrize("language", ["python", "java"])
def test_the_example_reads_every_compression_and_format(pipeline: Pipeline, language: str) -> None:
    rules = [f'--pipeline={{ type = "{name}", compressor = "{name}" }}' for name in COMPRESSIONS]
    agent = pipeline.agent(*rules, "--dimension", "agent_host=node")
    payload = {"query": "select 'é' " * 10_000}
    expected: dict[str, Any] = {}
    for name in COMPRESSIONS:
        for form, body, printed in [
            ("raw", json.dumps(payload).encode(), json.dumps(payload)),
            ("msgpack", msgpack.packb(payload), payload),
        ]:
            headers = {"Content-Type": f"application/{form}"}
            (event_id,) = agent.post(name, body, headers, team="etl", event_time=1_700_000_000).ids
            expected[event_id] = {
                "v": 1,
                "type": name,
                "event_time": 1_700_000_000_000,
                "dimensions": {"agent_host": "node", "team": "etl"},
                "format": form,
                "compression": name,
                "payload": printed,
            }
    agent.wait_until_shipped()

    command: list[str | Path] = [sys.executable, EXAMPLES / "consume.py"]
    if language == "java":
        install_all([JARS])
        command = [system_java(), *small_jvm("256m"), "-cp", JARS.classpath, EXAMPLES / "Consume.java"]
    topic = pipeline.topic
    with subprocess.Popen([*command, topic.brokers, topic.name], stdout=subprocess.PIPE) as consumer:
        try:
            assert consumer.stdout
            events = [json.loads(consumer.stdout.readline()) for _ in expected]
        finally:
            consumer.kill()
    assert all(event.pop("received_time") > 1_700_000_000_000 for event in events)
    assert {event.pop("id"): event for event in events} == expected
