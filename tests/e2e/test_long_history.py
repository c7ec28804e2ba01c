"""The real programs on a lake with a long history, beside one that is a week old."""

import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import msgpack
import pytest

from harness import Lake, Pipeline, Topic
from servicelib.workspace import BINARIES

SMALL = ["--days=40", "--tables=2", "--agents-a-day=400"]


def median_seconds(run: Callable[[], object]) -> float:
    def once() -> float:
        began = time.monotonic()
        run()
        return time.monotonic() - began

    return statistics.median(once() for _ in range(9))


def weigh(pipeline: Pipeline) -> dict[str, float]:
    """Returns what does not depend on the machine's speed, and prints the rest."""
    lake = pipeline.lake
    print(f"{lake.location}: tables takes {median_seconds(lambda: lake.report('tables')):.3f} s")
    server = pipeline.serve()
    page = server.request("GET", "/api/pipeline")
    assert page.json["agents"]
    # Another lateness each time, so that no answer comes from a cache.
    minutes = iter(range(20, 40))
    seconds = median_seconds(lambda: server.request("GET", f"/api/pipeline?lateness={next(minutes)}m"))
    print(f"{lake.location}: /api/pipeline takes {seconds:.3f} s")

    began = time.monotonic()
    worker = pipeline.worker()
    print(f"{lake.location}: a worker starts in {time.monotonic() - began:.2f} s")
    # The first agent of the history sent the events 0 to 9 of the stream 0.
    assert [row["event_id"] for row in lake.wait_for_rows("t", 1)] == [f"{0:032x}-10"]
    assert worker.metric("streamx_duplicate_records_total") == 2
    weights = {
        "page bytes": len(page.body),
        "server MiB": server.peak_memory_mib(),
        "worker MiB": worker.peak_memory_mib(),
    }
    print(f"{lake.location}: {weights}")
    worker.stop()
    return weights


@pytest.mark.parametrize("size", [SMALL, pytest.param([], marks=pytest.mark.soak)], ids=["weeks", "years"])
def test_an_old_lake_weighs_at_most_twice_a_new_one_and_still_drops_its_first_agents_resend(
    pipeline: Pipeline, tmp_path: Path, size: list[str]
) -> None:
    subprocess.run([BINARIES / "sim", "years", *size, "--save", tmp_path], check=True)
    pipeline.topic = Topic(pipeline.topic.brokers, "metricsd.events").create()
    pipeline.callback(pipeline.topic.delete)
    record = {"v": 1, "type": "t", "received_time": int(time.time() * 1000), "payload": b"{}"}
    pipeline.topic.produce(msgpack.packb(record | {"id": f"{0:032x}-{number}"}) for number in range(8, 11))

    pipeline.lake = Lake(tmp_path / "week")
    week = weigh(pipeline)
    pipeline.lake = Lake(tmp_path / "old")
    old = weigh(pipeline)
    assert {what: old[what] for what in week if old[what] > 2 * week[what]} == {}
