"""Compaction by workers and by `streamx compact`, in a folder and on S3, with DuckDB as the reader."""

import contextlib
import os
import pty
import random
import shutil
import subprocess
import termios
import threading
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import duckdb
import pytest

from harness import Lake, Local, Pipeline, eventually, metricsd, streamx
from harness.catalogs import Catalog
from harness.lake import GUARD, open_duckdb, query_files
from harness.programs import environment, start_streamx
from harness.proxy import Request, StoreProxy
from servicelib.support import CHECKOUT
from servicelib.workspace import BINARIES

DAY = "2026-03-01"
TEN, ELEVEN = f"{DAY}T10", f"{DAY}T11"
ROWS_A_FILE = 50


@pytest.fixture(params=["folder", "s3"])
def either(request: pytest.FixtureRequest) -> Pipeline:
    pipeline: Pipeline = request.getfixturevalue("standalone" if request.param == "folder" else "pipeline")
    return pipeline


def commit(local: Local, payloads: Iterable[object], time: str, table: str = "t") -> None:
    """Returns once the events have a file, which later ones then do not share."""
    assert local.post_lines(table, payloads, event_time=time).ids
    assert metricsd("drain", "--to", local.address).returncode == 0


def fill(pipeline: Pipeline, *flags: str, hours: tuple[str, ...] = (TEN, ELEVEN)) -> list[dict[str, Any]]:
    """Leaves three files in each hour, out of order and each with a column more, and returns their rows."""
    pipeline.create_lake_without_compaction()
    local = pipeline.local(*flags, flush="50ms")
    for file, minute in enumerate((40, 10, 25)):
        for hour in hours:
            events = ({"n": n, f"since_{file}": f"v{n}", "job_id": f"j{n}"} for n in range(ROWS_A_FILE))
            commit(local, events, f"{hour}:{minute}:00.123")
    for hour in hours:
        wait_for_marker(pipeline.lake, hour, files=3)
    assert local.stop() == 0
    return rows(pipeline.lake)


def rows(lake: Lake) -> list[dict[str, Any]]:
    return sorted(lake.rows("t"), key=lambda row: str(row["event_id"]))


def files_of(lake: Lake, hour: str) -> list[Path]:
    day, number = hour.split("T")
    return [path for path in lake.files("t") if f"dt={day}/hour={number}/" in str(path)]


def wait_for_marker(lake: Lake, hour: str, **expected: int) -> None:
    def is_as_expected() -> bool:
        return bool(expected.items() <= (lake.marker("t", *hour.split("T")) or {}).items())

    eventually(is_as_expected, f"a marker with {expected}")


def ask(sql: str, *parameters: object) -> list[tuple[Any, ...]]:
    with open_duckdb() as connection:
        return connection.execute(sql, parameters).fetchall()


def time_units(lake: Lake) -> set[str]:
    paths = [str(path) for table in lake.report("tables")["tables"] for path in lake.files(table["name"])]
    sql = "SELECT DISTINCT converted_type FROM parquet_schema(?) WHERE converted_type LIKE 'TIMESTAMP%'"
    return {unit for (unit,) in ask(sql, paths)}


def assert_tidy(lake: Lake) -> None:
    assert [key for key in lake.keys() if GUARD in key or key.startswith("_moving/")] == []  # noqa: SIM118
    audit = lake.report("audit")
    assert audit["ok"], audit


def lake_of_release_0_1(standalone: Pipeline) -> Lake:
    shutil.copytree(CHECKOUT / "tests/formats/v1/lake", standalone.lake.folder)
    return standalone.lake


def test_an_hour_becomes_one_ordered_file_with_every_value_and_column(either: Pipeline) -> None:
    lake = either.lake
    before = fill(either)

    report = lake.report("compact", "T", "--enable")
    counts = {name: report[name] for name in ("hours", "rows", "files_in", "files_out", "swaps", "failed")}
    assert counts == {"hours": 2, "rows": 300, "files_in": 6, "files_out": 2, "swaps": 0, "failed": []}
    assert rows(lake) == before
    table = lake.report("tables", "t")
    assert (table["rows"], table["files"], table["bytes"]) == (300, 2, report["bytes_out"])
    for hour in (TEN, ELEVEN):
        (file,) = files_of(lake, hour)
        stored = [row for (row,) in query_files([file], "SELECT t FROM t")]
        assert list(stored[0])[:-2] == [column["name"] for column in table["columns"]]
        times = [row["event_time"] for row in stored]
        assert times == sorted(times)
        for column in ("event_id", "job_id"):
            probe = "SELECT bool_and(bloom_filter_excludes) FROM parquet_bloom_probe(?, ?, ?)"
            assert ask(probe, str(file), column, stored[0][column]) == [(False,)]
            assert ask(probe, str(file), column, "no such id") == [(True,)]
    assert lake.report("compact", "t")["hours"] == 0
    either.local()
    wait_for_marker(lake, TEN, files=1, rows=150)
    assert_tidy(lake)


def test_a_late_row_is_merged_without_waiting_for_the_grace_period(standalone: Pipeline) -> None:
    local = standalone.local(flush="50ms")
    commit(local, [{"n": 1}], TEN)
    eventually(lambda: local.metric("streamx_compactions_total") == 1, "the first merge")
    commit(local, [{"n": 2}], TEN)
    wait_for_marker(standalone.lake, TEN, files=1, rows=2)


def test_local_leaves_one_file_for_each_table_and_hour(either: Pipeline) -> None:
    lake = either.lake
    local = either.local("--grace", "1s", flush="50ms")
    for number in range(5):
        for table in ("t", "u"):
            for hour in (TEN, ELEVEN):
                commit(local, [{"n": number}], hour, table)

    for table in ("t", "u"):
        eventually(lambda: len(lake.files(table)) == 2, f"one file for each hour of {table}")
        assert lake.query(table, "SELECT count(*), sum(n) FROM t GROUP BY hour") == [(5, 10), (5, 10)]
    wait_for_marker(lake, ELEVEN, files=1, rows=5)
    assert local.metric("streamx_compactions_total") >= 4
    assert local.metric("streamx_compacted_files_total") >= 20
    assert local.metric("streamx_compaction_failures_total") == 0
    assert local.stop() == 0
    assert_tidy(lake)


def test_workers_share_the_hours_and_a_marker_is_never_missing(pipeline: Pipeline) -> None:
    lake = pipeline.lake
    hours = tuple(f"{DAY}T{number:02}" for number in range(6))
    before = fill(pipeline, hours=hours)
    pipeline.topic.create(partitions=2)
    workers = [pipeline.worker("--grace", "1s") for _ in range(2)]
    assert lake.report("compact", "metricsd_heartbeat", "--enable")["compacts"]

    def is_compacted() -> bool:
        markers = [lake.marker("t", *hour.split("T")) for hour in hours]
        assert [marker["rows"] for marker in markers] == [150] * len(hours)
        assert rows(lake) == before
        return all(marker["files"] == 1 for marker in markers)

    eventually(is_compacted, "the workers to merge every hour")
    assert len(lake.files("t")) == len(hours)
    assert all(worker.stop() == 0 for worker in workers)
    assert_tidy(lake)


def test_a_trickle_of_late_rows_does_not_rewrite_a_large_hour(standalone: Pipeline) -> None:
    lake = standalone.lake
    chance = random.Random(1)
    local = standalone.local("--grace", "200ms", flush="50ms")
    commit(local, ({"noise": chance.randbytes(1000).hex()} for _ in range(3000)), TEN)
    eventually(lambda: local.metric("streamx_compactions_total"), "the merge")
    lake.report("compact")
    (large,) = files_of(lake, TEN)

    for number in range(6):
        commit(local, [{"n": number}], TEN)
        assert lake.count("t") == 3001 + number
    wait_for_marker(lake, TEN, rows=3006, files=2)
    lake.report("compact")
    assert large in files_of(lake, TEN)
    assert lake.query("t", "SELECT count(*), count(DISTINCT event_id), sum(n) FROM t") == [(3006, 3006, 15)]


def test_it_says_what_it_did_and_that_it_left_the_hours_that_are_not_over(standalone: Pipeline) -> None:
    lake = standalone.lake
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).strftime("%Y-%m-%dT%H")
    fill(standalone)
    local = standalone.local(flush="50ms")
    for number in range(2):
        commit(local, [{"n": number}], tomorrow)
    assert local.stop() == 0

    done = streamx("compact", "t", "--enable", "--lake", lake.location)
    assert "Compacted 2 hours with 300 rows: 6 files of" in done.stdout
    assert "Left 2 files in hours that are not over." in done.stdout
    assert len(files_of(lake, tomorrow)) == 2
    assert "nothing to compact" in streamx("compact", "t", "--lake", lake.location).stdout
    for arguments, named in (
        (["work"], "no table work"),
        (["t", "--disable"], "cannot be used with"),
        (["--grace", "1y"], "at most 7d"),
        (["--metastore", "thrift://127.0.0.1:1"], "not registered in"),
    ):
        refused = streamx("compact", *arguments, "--lake", lake.location)
        assert (refused.returncode != 0, named in refused.stderr) == (True, True), refused.stderr


def test_a_terminal_shows_a_progress_bar(standalone: Pipeline) -> None:
    fill(standalone)
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    command: list[str | Path] = [
        BINARIES / "streamx",
        "compact",
        "--enable",
        "--lake",
        standalone.lake.location,
    ]
    shown = b""
    with subprocess.Popen(command, env=environment({"TERM": "xterm"}), stderr=terminal) as process:
        os.close(terminal)
        # A terminal that nobody has open any more gives an error in place of an end.
        with open(screen, "rb", buffering=0) as output, contextlib.suppress(OSError):
            while part := output.read(4096):
                shown += part
    assert (process.returncode, b" hours, " in shown) == (0, True)


def test_an_old_lake_is_left_alone_until_it_is_enabled_and_then_converted_whole(standalone: Pipeline) -> None:
    lake = lake_of_release_0_1(standalone)
    keys = lake.keys()
    refused = streamx("compact", "--lake", lake.location)
    assert refused.returncode == 1
    assert all(words in refused.stderr for words in ("--enable", "load again", "microseconds"))
    assert lake.keys() == keys
    assert not lake.report("tables")["compacts"]
    assert "does not compact" in streamx("check", "--lake", lake.location).stdout
    assert "TIMESTAMP_MILLIS" in time_units(lake)
    imported = lake.query("nodes", "FROM t ORDER BY ALL")

    assert lake.report("compact", "--enable")["files_in_milliseconds"] == 0
    assert time_units(lake) == {"TIMESTAMP_MICROS"}
    assert lake.query("nodes", "FROM t ORDER BY ALL") == imported
    for command in ("tables", "check"):
        assert "compacts each finished hour" in streamx(command, "--lake", lake.location).stdout

    assert lake.report("compact", "--disable") == {"compacts": False}
    assert streamx("compact", "--lake", lake.location).returncode == 1


def test_a_worker_reads_again_when_the_lake_is_enabled_under_it(standalone: Pipeline) -> None:
    lake = lake_of_release_0_1(standalone)
    chance = random.Random(1)
    # So little memory that some rows are encoded long before their flush.
    local = standalone.local("--buffer", "1MiB", flush="1h")
    ids = local.post_lines("t", ({"n": n, "text": chance.choice("ab") * 100} for n in range(5000))).ids
    eventually(lambda: local.metric("streamx_read_records_total") > 5000, "the events to be read")
    lake.report("compact", "--enable")
    eventually(lambda: "reading again" in local.log, "the worker to notice")
    ids += local.post("t", {"n": 5000}).ids
    assert local.stop() == 0

    assert lake.ids("t") == set(ids)
    assert time_units(lake) == {"TIMESTAMP_MICROS"}
    sql = "SELECT bool_and(event_time = received_time AND written_time - event_time < INTERVAL 1 HOUR) FROM t"
    assert lake.query("t", sql) == [(True,)]


@pytest.mark.parametrize("damage", ["cut", "altered", "missing"])
def test_a_damaged_file_is_named_and_stops_only_its_hour(standalone: Pipeline, damage: str) -> None:
    lake = standalone.lake
    fill(standalone)
    victim, *others = files_of(lake, TEN)
    content = victim.read_bytes()
    victim.unlink()
    if damage != "missing":
        victim.write_bytes(content[:-20] if damage == "cut" else content[:60] + b"\xff" * 8 + content[68:])

    done = streamx("compact", "t", "--enable", "--lake", lake.location)
    assert (done.returncode, victim.name in done.stderr) == (1, True), done.stderr
    assert "Compacted 1 hour " in done.stdout
    assert all(file.exists() for file in others)
    assert len(files_of(lake, ELEVEN)) == 1

    victim.write_bytes(content)
    assert lake.report("compact", "t")["hours"] == 1
    assert len(lake.ids("t")) == 300


MOMENTS: dict[str, Callable[[Request], bool]] = {
    "staging": lambda request: request.step == "stage",
    "guarding": lambda request: request.method == "PUT" and GUARD in request.path,
    "copying": lambda request: request.is_copy and GUARD not in request.path,
    "deleting": lambda request: request.method == "DELETE" and "/t/" in request.path,
    "unguarding": lambda request: request.method == "DELETE" and GUARD in request.path,
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_killed_command_misleads_no_reader_and_is_finished(pipeline: Pipeline, moment: str) -> None:
    lake = pipeline.lake
    before = fill(pipeline, hours=(TEN,))
    reached, killed = threading.Event(), threading.Event()

    def hold(request: Request) -> None:
        if MOMENTS[moment](request):
            reached.set()
            killed.wait()

    with StoreProxy(lake.env["AWS_ENDPOINT_URL"]) as proxy:
        proxy.decide = hold
        pipeline.callback(killed.set)
        with start_streamx(
            "compact", "t", "--enable", "--lake", lake.location, env=lake.env | proxy.env
        ) as command:
            was_reached = reached.wait(90)
            command.kill()
        assert was_reached
        copies = [pipeline.folder / Path(key).name for key in lake.keys("t") if key.endswith(".parquet")]
        for copy in copies:
            copy.write_bytes(lake.read(f"t/dt={DAY}/hour=10/{copy.name}"))
        if moment in ("staging", "guarding"):
            assert query_files(copies, "SELECT count(*) FROM t") == [(len(before),)]
        else:
            with pytest.raises(duckdb.Error, match=GUARD):
                query_files(copies, "SELECT count(*) FROM t")
        # The store takes the dead command's last request only now.
        killed.set()

        assert lake.report("compact", "t")["swaps"] == 0
    assert (len(lake.files("t")), rows(lake)) == (1, before)
    assert_tidy(lake)


def test_it_takes_a_catalog_there_and_back(pipeline: Pipeline, catalog: Catalog) -> None:
    lake = pipeline.lake
    before = fill(pipeline, *catalog.flags)
    catalog.wait_for_hours("t", TEN, ELEVEN)
    homes = {hour: entry.location for hour, entry in catalog.partitions("t").items()}

    behind = lake.report("compact", "t", "--enable", "--grace", "1s", "--catalog-wait", "1ms")
    assert (behind["hours"], behind["swaps"], len(behind["waiting_for"])) == (2, 2, 1)
    assert (len(lake.files("t")), rows(lake)) == (6, before)

    done = lake.report("compact", "t", *catalog.flags)
    assert (done["swaps"], done["waiting_for"]) == (0, [])
    assert {hour: entry.location for hour, entry in catalog.partitions("t").items()} == homes
    assert (len(lake.files("t")), rows(lake)) == (2, before)
    assert_tidy(lake)


def begin_swap(pipeline: Pipeline, catalog: Catalog) -> None:
    """Leaves both hours of `t` with the catalog at their side folders, for an hour."""
    fill(pipeline, *catalog.flags)
    lake = pipeline.lake
    done = streamx("compact", "t", "--enable", "--lake", lake.location, *catalog.flags, env=lake.env)
    assert "The swap of 2 hours waits until the grace period ends at" in done.stdout
    assert all("/_moving/t/" in entry.location for entry in catalog.partitions("t").values())


def test_a_late_row_reaches_both_folders_of_a_swap(pipeline: Pipeline, glue: Catalog) -> None:
    lake = pipeline.lake
    begin_swap(pipeline, glue)
    local = pipeline.local(*glue.flags)
    commit(local, [{"n": -1}], TEN)

    side = glue.partitions("t")[TEN].location.removeprefix(f"{lake.location}/").rstrip("/")
    copies = []
    for key in lake.keys(side):
        copies.append(pipeline.folder / Path(key).name)
        copies[-1].write_bytes(lake.read(key))
    for files in (copies, files_of(lake, TEN)):
        assert query_files(files, "SELECT count(*), count(DISTINCT event_id), min(n) FROM t") == [
            (151, 151, -1)
        ]
    assert local.metric("streamx_swaps") >= 2
    wait_for_marker(lake, TEN, rows=151)
    assert lake.report("audit")["ok"]


def test_a_drop_does_not_wait_for_the_swap_that_it_meets(pipeline: Pipeline, glue: Catalog) -> None:
    lake = pipeline.lake
    begin_swap(pipeline, glue)
    dropped = lake.report("drop", "t", "--to", ELEVEN, "--yes", *glue.flags)
    assert (dropped["rows"], dropped["waiting_for"]) == (150, [])
    assert list(glue.partitions("t")) == [ELEVEN]
    assert [key for key in lake.keys("t") + lake.keys("_moving/t") if "hour=10" in key] == []
    assert lake.count("t") == 150

    lake.report("drop", "t", "--yes", *glue.flags)
    assert (glue.table("t"), lake.keys("t")) == (None, [])
    assert_tidy(lake)


def test_a_drop_with_a_grace_period_leaves_the_files_for_it(pipeline: Pipeline, glue: Catalog) -> None:
    lake = pipeline.lake
    fill(pipeline, *glue.flags)
    dropped = lake.report("drop", "t", "--to", ELEVEN, "--yes", "--grace", "1h", *glue.flags)
    assert (dropped["waiting_for"], bool(dropped["grace_ends"])) == ([], True)
    assert (list(glue.partitions("t")), len(files_of(lake, TEN))) == ([ELEVEN], 3)


def test_retention_takes_an_hour_that_is_in_a_swap(pipeline: Pipeline, glue: Catalog) -> None:
    lake = pipeline.lake
    begin_swap(pipeline, glue)
    held_up = pipeline.local("--retention", "1d", "--grace", "1s")
    eventually(lambda: held_up.metric("streamx_swaps_awaiting_catalog") >= 2, "the swaps to wait")
    assert lake.keys("_moving/t")
    assert held_up.stop() == 0

    pipeline.local(*glue.flags, "--grace", "1s")
    eventually(lambda: lake.keys("t") + lake.keys("_moving/t") == [], "both folders to go")
    assert glue.partitions("t") == {}
    assert lake.report("audit")["ok"]


def test_a_long_backlog_is_taken_on_in_parts_while_a_catalog_is_behind(
    pipeline: Pipeline, glue: Catalog
) -> None:
    lake = pipeline.lake = Lake(pipeline.lake.folder)
    pipeline.create_lake_without_compaction()
    registering = pipeline.local(*glue.flags, env=glue.env)
    registering.post("t", {}, event_time=TEN)
    glue.wait_for_hours("t", TEN)
    assert registering.stop() == 0
    local = pipeline.local()
    hours = 4300
    local.post_lines("cluster", ({"time": 1_600_000_000 + 3600 * number} for number in range(hours)))
    eventually(lambda: len(lake.files("cluster")) == hours, "a file for each hour", 300)
    assert local.stop() == 0

    report = lake.report("compact", "cluster", "--enable", "--catalog-wait", "1ms")
    assert report["is_at_swap_limit"]
    assert 4000 < report["hours"] == report["swaps"] < hours
