"""Workers that freeze or die in the middle of a commit, and stores that fail, on real S3 servers."""

import random
import signal
import threading
import time
from collections.abc import Iterator

import pytest

from harness import Lake, Load, Pipeline, Worker, eventually, streamx
from harness.proxy import Fault, Request, StoreProxy
from servicelib import up

STEPS = ["stage", "commit", "copy", "unstage", "confirm"]
# The least that the broker allows, so that a dead worker's partitions move soon.
SHORT_SESSION = ("--kafka", "session.timeout.ms=6000")


@pytest.fixture(params=["minio", pytest.param("seaweedfs", marks=pytest.mark.engines)])
def proxy(request: pytest.FixtureRequest, pipeline: Pipeline) -> Iterator[StoreProxy]:
    if request.param == "seaweedfs":
        exports = {name.removeprefix("SEAWEEDFS_"): value for name, value in up("seaweedfs").items()}
        pipeline.lake = Lake.on_s3(pipeline.lake.folder, exports)
    with StoreProxy(pipeline.lake.env["AWS_ENDPOINT_URL"]) as proxy:
        yield proxy


def stop_at(step: str, pipeline: Pipeline, proxy: StoreProxy) -> tuple[Worker, list[str], threading.Event]:
    """Freezes a worker at a step of its first flush. The step's request is held until the event is set."""
    ids = pipeline.agent().post_lines("t", ({"n": n} for n in range(100))).ids
    reached, release, staged = threading.Event(), threading.Event(), threading.Event()

    def hold(request: Request) -> None:
        if request.step == "stage":
            staged.set()
        if request.step == step and staged.is_set():
            reached.set()
            release.wait()

    proxy.decide = hold
    pipeline.callback(release.set)
    worker = pipeline.worker(*SHORT_SESSION, env=proxy.env)
    assert reached.wait(90)
    worker.send(signal.SIGSTOP)
    return worker, ids, release


@pytest.mark.parametrize("step", STEPS)
def test_a_frozen_worker_wakes_to_add_and_overwrite_nothing(
    pipeline: Pipeline, proxy: StoreProxy, step: str
) -> None:
    zombie, ids, release = stop_at(step, pipeline, proxy)
    successor = pipeline.worker()
    pipeline.lake.wait_for_ids("t", ids)

    def files() -> dict[str, bytes]:
        return {key: pipeline.lake.read(key) for key in pipeline.lake.keys("t") if key.endswith(".parquet")}

    before = files()
    assert successor.stop() == 0

    release.set()
    zombie.send(signal.SIGCONT)
    assert zombie.stop() == 0
    assert files() == before
    assert pipeline.lake.keys("_streamx/staged") == []


@pytest.mark.parametrize("step", STEPS)
def test_a_killed_worker_is_followed_by_one_with_other_settings(
    pipeline: Pipeline, proxy: StoreProxy, step: str
) -> None:
    killed, ids, release = stop_at(step, pipeline, proxy)
    killed.kill()
    release.set()
    ids += pipeline.agent().post("t", {"n": 100}).ids
    pipeline.worker("--buffer", "1MiB", flush="50ms")
    assert pipeline.lake.wait_for_ids("t", ids) == set(ids)


def test_failed_requests_and_lost_replies_lose_and_repeat_nothing(
    pipeline: Pipeline, proxy: StoreProxy
) -> None:
    worker = pipeline.worker(flush="100ms", env=proxy.env)
    chance, dropped = random.Random(1), set()

    def misbehave(request: Request) -> Fault | None:
        fault = chance.choice([Fault.UNAVAILABLE, Fault.DROP_REPLY, Fault.DROP_REPLY, *[None] * 7])
        dropped.add(request.step if fault is Fault.DROP_REPLY else None)
        return fault

    proxy.decide = misbehave
    with Load(pipeline.agent(), pause=0.05) as load:
        eventually(
            lambda: pipeline.lake.ids("load") and dropped.issuperset(STEPS), "a lost reply at each step", 300
        )
    proxy.decide = lambda _: None
    assert pipeline.lake.wait_for_ids("load", load.acknowledged) == set(load.acknowledged)
    # It recognised its own entries, and so had nothing to redo.
    assert worker.metric("streamx_commit_conflicts_total") == 0


def test_reading_pauses_in_an_outage_longer_than_the_poll_interval(
    pipeline: Pipeline, proxy: StoreProxy
) -> None:
    agent = pipeline.agent()
    worker = pipeline.worker(
        *SHORT_SESSION, "--kafka", "max.poll.interval.ms=8000", "--buffer", "1MiB", env=proxy.env
    )
    ids = agent.post("t", {"text": ""}).ids
    pipeline.lake.wait_for_ids("t", ids)
    refused: list[float] = []

    def refuse(_: Request) -> Fault:
        refused.append(time.monotonic())
        return Fault.UNAVAILABLE

    proxy.decide = refuse
    chance = random.Random(1)
    for _ in range(40):
        ids += agent.post_lines("t", ({"text": chance.randbytes(500).hex()} for _ in range(1000))).ids
    began = time.monotonic()
    eventually(lambda: refused and refused[-1] - began > 10, "an outage longer than the poll interval")
    assert worker.request("GET", "/readyz").status == 503
    assert worker.metric("streamx_read_records_total") < 10_000
    assert worker.metric("streamx_lag_records") > 20_000

    proxy.decide = lambda _: None
    assert pipeline.lake.wait_for_ids("t", ids) == set(ids)
    assert "poll interval" not in worker.log
    assert worker.log.count("WARN") < 10


def refusal(pipeline: Pipeline, lake: str, env: dict[str, str]) -> str:
    """What a worker says as it gives up."""
    flags = [*pipeline.topic.flags, "--lake", lake, "--admin-listen", "127.0.0.1:0"]
    done = streamx("run", *flags, env=pipeline.lake.env | env)
    assert done.returncode == 1
    return done.stderr


def test_a_store_without_conditional_writes_is_refused(pipeline: Pipeline, proxy: StoreProxy) -> None:
    proxy.decide = lambda _: Fault.OVERWRITE
    assert "conditional writes" in refusal(pipeline, pipeline.lake.location, proxy.env)
    assert pipeline.lake.keys() == []


@pytest.mark.parametrize(
    ("lake", "env", "named"),
    [
        ("s3://no-such-bucket/lake", {}, "NoSuchBucket"),
        (None, {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "SignatureDoesNotMatch"),
        (None, {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}, "127.0.0.1:1"),
        ("gs://bucket/lake", {}, "a folder or s3://"),
    ],
)
def test_an_unusable_store_is_named(
    pipeline: Pipeline, lake: str | None, env: dict[str, str], named: str
) -> None:
    said = refusal(pipeline, lake or pipeline.lake.location, env)
    assert named in said
    assert "wrong-secret" not in said


def test_each_file_is_copied_once(pipeline: Pipeline, proxy: StoreProxy) -> None:
    copies: list[str] = []

    def note(request: Request) -> None:
        if request.is_copy and request.path.partition("?")[0].endswith(".parquet"):
            copies.append(request.path)
            # Long enough for the rounds of the timer to come upon a flush that is publishing.
            time.sleep(0.5)

    proxy.decide = note
    local = pipeline.local(flush="100ms", env=proxy.env)
    with Load(local, pause=0.05):
        eventually(lambda: len(copies) >= 30, "thirty copies")
    assert local.stop() == 0
    assert len(copies) == len(set(copies))
