"""Partitions follow a swap to its side folder and back, also when workers sleep or write late."""

import json
import signal
import threading

import pytest

from harness import Lake, Pipeline, eventually
from harness.catalogs import Catalog, GlueCatalog
from harness.proxy import Fault, Request, StoreProxy
from harness.small_files import flush_twice, local_without_compaction

TEN, ELEVEN = "2026-03-01T10", "2026-03-01T11"
FOLDER = "dt=2026-03-01/hour=10"


@pytest.fixture
def proxy(pipeline: Pipeline, glue: GlueCatalog) -> StoreProxy:
    """Stands before Glue, for programs that are given `through(proxy)`."""
    return pipeline.enter_context(StoreProxy(glue.env["AWS_ENDPOINT_URL_GLUE"]))


def through(proxy: StoreProxy) -> dict[str, str]:
    return {"AWS_ENDPOINT_URL_GLUE": proxy.env["AWS_ENDPOINT_URL"]}


def moves_aside(request: Request) -> bool:
    return b'"Entries"' in request.body and b"/_moving/task/" in request.body


def side_folder(catalog: Catalog) -> str:
    """Waits until the partition points to one."""
    return eventually(
        lambda: location if "/_moving/task/" in (location := catalog.location("task", TEN)) else None,
        "the partition to point to a side folder",
    )


def wait_until_at(catalog: Catalog, location: str) -> None:
    eventually(lambda: catalog.location("task", TEN) == location, f"the partition to point to {location}")


def wait_until_merged(lake: Lake) -> None:
    eventually(lambda: len(lake.files("task")) == 1 and not lake.keys("_moving/task"), "the swap to end")


def forgotten_side_folder(home: str) -> str:
    return home.replace("/task/", f"/_moving/task/{0:012}-{0:032x}/")


def test_a_partition_goes_aside_and_comes_back(pipeline: Pipeline, catalog: Catalog) -> None:
    lake = pipeline.lake
    flush_twice(pipeline, TEN, catalog=catalog)
    catalog.customise("task")
    before = catalog.partitions("task")[TEN]
    # While nobody updates this second catalog, the swap stays where it is.
    idle = [*catalog.flags[:-1], f"{catalog.database}_idle"]
    assert pipeline.local(*idle).stop() == 0
    local = pipeline.local(*catalog.flags)
    lake.report("compact", "--enable", "--grace", "0s", "--catalog-wait", "1ms")

    side = side_folder(catalog)
    assert side.startswith(before.location.replace(f"/task/{FOLDER}", "/_moving/task/"))
    assert side.endswith(FOLDER)
    (merged,) = lake.keys("_moving/task")
    assert merged.rpartition("/")[0] == side.partition("/lake/")[2]
    assert len(lake.files("task")) == 2
    local.post("task", {"n": 3, "more": 1}, event_time=TEN)
    catalog.wait_for_column("task", "more")
    eventually(lambda: len(lake.keys("_moving/task")) == 2, "the late file to reach the side folder")
    assert catalog.location("task", TEN) == side

    other = pipeline.local(*idle)
    eventually(lambda: not lake.keys("_moving/task"), "the side folder to go")
    after = catalog.partitions("task")[TEN]
    assert (after.location, after.properties["checked"]) == (before.location, "yes")
    assert sorted(lake.query("task", "SELECT n FROM t")) == [(1,), (2,), (3,)]
    assert all(key.endswith((".parquet", "/_SUCCESS")) for key in lake.keys("task"))
    assert "registration" not in local.log + other.log


def test_a_move_makes_the_catalog_gather_no_statistics(pipeline: Pipeline, catalog: Catalog) -> None:
    flush_twice(pipeline, TEN, catalog=catalog)
    before = catalog.partitions("task")[TEN].properties.get("totalSize")
    pipeline.lake.report("compact", "--enable", *catalog.flags)
    side_folder(catalog)
    assert catalog.partitions("task")[TEN].properties.get("totalSize") == before


def test_a_partition_that_points_elsewhere_stays_there(pipeline: Pipeline, catalog: Catalog) -> None:
    flush_twice(pipeline, TEN, catalog=catalog)
    theirs = catalog.location("task", TEN).replace("/lake/", "/archive/_moving/")
    catalog.point("task", TEN, theirs)
    pipeline.lake.report("compact", "--enable", "--grace", "0s", *catalog.flags)
    wait_until_merged(pipeline.lake)
    assert pipeline.lake.report("drop", "task", "--to", ELEVEN, "--yes", *catalog.flags)["waiting_for"] == []
    assert catalog.location("task", TEN) == theirs


def test_an_hour_is_dropped_while_it_is_aside(pipeline: Pipeline, catalog: Catalog) -> None:
    lake = pipeline.lake
    flush_twice(pipeline, TEN, catalog=catalog)
    lake.report("compact", "--enable", *catalog.flags)
    side_folder(catalog)
    assert lake.report("drop", "task", "--to", ELEVEN, "--yes", *catalog.flags)["waiting_for"] == []
    assert (catalog.partitions("task"), lake.keys("task"), lake.keys("_moving/task")) == ({}, [], [])


def test_a_start_mends_a_partition_left_on_a_side_folder(pipeline: Pipeline, catalog: Catalog) -> None:
    flush_twice(pipeline, TEN, catalog=catalog)
    home = catalog.location("task", TEN)
    catalog.point("task", TEN, forgotten_side_folder(home))
    pipeline.local(*catalog.flags)
    wait_until_at(catalog, home)


def test_a_worker_that_slept_through_a_swap_mends_what_it_left(pipeline: Pipeline, catalog: Catalog) -> None:
    flush_twice(pipeline, TEN, catalog=catalog)
    home = catalog.location("task", TEN)
    sleeper = pipeline.local(*catalog.flags)
    sleeper.post("work", {}, event_time=TEN)
    catalog.wait_for_hours("work", TEN)
    sleeper.send(signal.SIGSTOP)
    pipeline.lake.report("compact", "task", "--enable", "--grace", "0s", *catalog.flags)
    wait_until_merged(pipeline.lake)
    catalog.point("task", TEN, forgotten_side_folder(home))
    sleeper.send(signal.SIGCONT)
    wait_until_at(catalog, home)


def test_a_late_write_is_repaired_at_once(pipeline: Pipeline, glue: GlueCatalog, proxy: StoreProxy) -> None:
    flush_twice(pipeline, TEN, catalog=glue)
    home = glue.location("task", TEN)
    held, released, moved_back = threading.Event(), threading.Event(), threading.Event()

    def delay(request: Request) -> None:
        if moves_aside(request):
            held.set()
            released.wait()
        elif b'"Entries"' in request.body and home.encode() in request.body:
            moved_back.set()

    proxy.decide = delay
    pipeline.callback(released.set)
    pipeline.local(*glue.flags, env=through(proxy))
    pipeline.lake.report("compact", "task", "--enable", "--grace", "0s", "--catalog-wait", "1ms")
    eventually(held.is_set, "the worker's write")
    pipeline.lake.report("compact", "task", "--grace", "0s", *glue.flags)
    wait_until_merged(pipeline.lake)
    released.set()
    eventually(moved_back.is_set, "the repair")
    wait_until_at(glue, home)


def test_a_swap_waits_for_a_catalog_that_does_not_show_it(
    pipeline: Pipeline, glue: GlueCatalog, proxy: StoreProxy
) -> None:
    lake = pipeline.lake
    flush_twice(pipeline, TEN, catalog=glue)
    proxy.decide = lambda request: Fault.UNAVAILABLE if moves_aside(request) else None
    local = pipeline.local(*glue.flags, env=through(proxy))
    report = lake.report("compact", "task", "--enable", "--grace", "0s", "--catalog-wait", "2s")
    eventually(lambda: "BatchUpdatePartition" in local.log, "a warning")
    assert (len(report["waiting_for"]), len(lake.files("task"))) == (1, 2)
    proxy.decide = lambda _: None
    wait_until_merged(lake)
    assert "/_moving/" not in glue.location("task", TEN)


def test_a_commit_reads_only_the_partitions_that_it_adds(
    pipeline: Pipeline, glue: GlueCatalog, proxy: StoreProxy
) -> None:
    hours = [f"2026-02-01T{hour:02}" for hour in range(24)]
    bodies: list[bytes] = []
    proxy.decide = lambda request: bodies.append(request.body)
    pipeline.lake.env |= through(proxy)
    local = local_without_compaction(pipeline, *glue.flags)
    for hour in hours:
        local.post("task", {}, event_time=hour)
    glue.wait_for_hours("task", *hours)
    local.post("work", {}, event_time=TEN)
    glue.wait_for_hours("work", TEN)

    bodies.clear()
    for count, hour in enumerate([*hours[:3], TEN], len(hours) + 1):
        local.post("task", {}, event_time=hour)
        pipeline.lake.wait_for_rows("task", count)
    glue.wait_for_hours("task", *hours, TEN)
    calls = [call for call in map(json.loads, bodies) if call.get("TableName") == "task"]
    reads = [call.get("PartitionsToGet") for call in calls if "PartitionInputList" not in call]
    assert reads
    assert all(keys == [{"Values": TEN.split("T")}] for keys in reads)
