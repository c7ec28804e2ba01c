"""A worker on a lake with a long history."""

import subprocess
import time
from pathlib import Path

import msgpack
import pytest

from harness import Lake, Pipeline, Topic
from servicelib.workspace import BINARIES


@pytest.mark.parametrize("commits", [3000, pytest.param(100_000, marks=pytest.mark.soak)])
def test_a_resend_from_the_oldest_agent_is_still_dropped(
    pipeline: Pipeline, tmp_path: Path, commits: int
) -> None:
    pipeline.lake = Lake(tmp_path / "lake")
    command = [str(BINARIES / "sim"), "history", "--commits", str(commits), "--save", pipeline.lake.location]
    subprocess.run(command, check=True)
    # The history has the events 0 to 9 of the stream 0, on the default topic.
    pipeline.topic = Topic(pipeline.topic.brokers, "metricsd.events").create()
    pipeline.callback(pipeline.topic.delete)
    record = {"v": 1, "type": "t", "received_time": int(time.time() * 1000), "payload": b"{}"}
    pipeline.topic.produce(msgpack.packb(record | {"id": f"{0:032x}-{number}"}) for number in range(8, 11))

    began = time.monotonic()
    worker = pipeline.worker()
    print(f"started in {time.monotonic() - began:.2f} s")
    assert [row["event_id"] for row in pipeline.lake.wait_for_rows("t", 1)] == [f"{0:032x}-10"]
    assert worker.metric("streamx_duplicate_records_total") == 2
    print(f"peak memory {worker.peak_memory_mib():.0f} MiB")
