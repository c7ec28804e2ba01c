"""Compaction changes neither the rows that the update derives, nor any report."""

import json
import shutil
from pathlib import Path
from typing import Any

import pytest

from harness import Lake, Pipeline, eventually
from harness.programs import start_streamx
from harness.query_events import hive, spark_application, tez_dag, trino
from harness.samples import read_events
from harness.usage import DERIVED, SPARK_COLUMNS, derive, spark_totals, store, stored

# The filter on a user makes each report read rows.
SCOPE = ["from=2026-03-01T10:00:30", "to=2026-03-03T09:30", "where=user=ana"]
REPORTS = ["columns", "advise", "alerts", "queues", "routing"]


def derived_rows(lake: Lake) -> dict[str, list[tuple[Any, ...]]]:
    return {table: lake.query(table, "SELECT * FROM t ORDER BY ALL") for table in DERIVED}


def copy_of(lake: Lake, folder: Path) -> Lake:
    return Lake(shutil.copytree(lake.folder, folder))


def compact(lake: Lake) -> None:
    lake.report("compact")
    for table in lake.report("tables")["tables"]:
        hours = [file.parent for file in lake.files(table["name"]) if "dt=2026-03" in str(file)]
        assert len(hours) == len(set(hours)), table["name"]


@pytest.fixture
def in_folder(pipeline: Pipeline, tmp_path: Path) -> Pipeline:
    """Its lake can be copied, and nothing updates or compacts it unasked."""
    pipeline.lake = Lake(tmp_path / "folder")
    pipeline.create_lake_without_compaction()
    return pipeline


def test_late_events_merged_with_those_already_read_are_derived_once(
    in_folder: Pipeline, tmp_path: Path
) -> None:
    agent, worker, lake = in_folder.agent(), in_folder.worker(), in_folder.lake
    spark = spark_application("a", 3)
    store(agent, lake, "trino", [trino(f"early{second}", second=second) for second in (0, 20, 3600)])
    store(agent, lake, "tez", [tez_dag("retried", "first", 9)])
    store(agent, lake, "hive", [hive("retried", 10, "Vertex failed"), hive("plain", 5, session="other")])
    store(agent, lake, "spark", spark[:17], app_id="a")
    assert lake.report("usage", "update")["queries_added"] == 5

    store(agent, lake, "trino", [trino("late", second=10)], cluster_id="first")
    store(agent, lake, "trino", [trino("late", second=10)], cluster_id="second")
    store(agent, lake, "tez", [tez_dag("retried", "second", 19)])
    store(agent, lake, "hive", [hive("retried", 20)])
    store(agent, lake, "spark", spark[17:], app_id="a")
    assert worker.stop() == 0
    merged = copy_of(lake, tmp_path / "merged")
    merged.report("compact", "--enable")
    compact(merged)

    for each in (lake, merged):
        update = each.report("usage", "update")
        assert (update["queries_added"], update["repeats"], update["waiting"]) == (4, 1, 0)
    rows = stored(merged, "cpu_time_s, cluster_id")
    assert [rows[name] for name in ("late", "retried", "a/1/1")] == [(0.5, "first"), (3, None), (3, None)]
    assert derived_rows(merged) == derived_rows(lake)
    assert merged.report("usage", "update", "--rebuild")["queries_added"] == 9
    assert derived_rows(merged) == derived_rows(lake)


@pytest.mark.real_data
def test_real_spark_events_give_the_same_rows_before_and_after_compaction(
    in_folder: Pipeline, tmp_path: Path, data: Path
) -> None:
    agent, worker, lake = in_folder.agent(), in_folder.worker(), in_folder.lake
    lines = read_events(data / "captured/spark-events.ndjson.zst")
    pieces = [lines[first : first + 700] for first in range(0, len(lines), 700)]
    for number, piece in enumerate(pieces):
        store(agent, lake, "spark", piece, app_id="app")
        if number == len(pieces) // 2:
            assert lake.report("usage", "update")["queries_added"] > 0
    assert worker.stop() == 0
    merged = copy_of(lake, tmp_path / "merged")
    merged.report("compact", "--enable")
    assert len(merged.files("spark_task_end")) < len(lake.files("spark_task_end"))

    for each in (lake, merged):
        update = each.report("usage", "update")
        assert (update["repeats"], update["waiting"]) == (0, 0)
    assert stored(merged, SPARK_COLUMNS) == spark_totals("app", list(map(json.loads, lines)))
    assert derived_rows(merged) == derived_rows(lake)
    merged.report("usage", "update", "--rebuild")
    assert derived_rows(merged) == derived_rows(lake)


def test_reports_stay_the_same_while_their_files_are_replaced(standalone: Pipeline) -> None:
    standalone.create_lake_without_compaction()
    agent, lake = standalone.local(), standalone.lake
    for flush in range(4):
        events = [trino(f"q{hour}-{flush}", second=3600 * hour + 60 * flush) for hour in range(48)]
        derive(agent, lake, "trino", events)
    assert agent.stop() == 0
    server = standalone.serve("--read-only")
    flags = [f"--{setting}" for setting in SCOPE]
    parameters = "&".join(SCOPE)

    def reports() -> list[Any]:
        replies = [server.request("GET", f"/api/{name}?{parameters}") for name in [*REPORTS, "activity"]]
        assert [reply.status for reply in replies] == [200] * len(replies), [r.body for r in replies]
        return [reply.json for reply in replies] + [lake.report("usage", name, *flags) for name in REPORTS]

    expected = reports()
    assert expected[0]["queries"] == 4 * 48 - 1
    with start_streamx("compact", "--enable", "--lake", lake.location) as compaction:
        while compaction.poll() is None:
            assert reports() == expected
    assert (compaction.returncode, len(lake.files("queries"))) == (0, 48)
    assert reports() == expected


def test_compaction_leaves_the_summaries_alone(standalone: Pipeline) -> None:
    standalone.create_lake_without_compaction()
    agent, lake = standalone.local(), standalone.lake
    for name in "abc":
        derive(agent, lake, "trino", [trino(name)])
    assert agent.stop() == 0
    lake.report("usage", "update")
    lake.report("compact", "--enable")
    compact(lake)
    notes = lake.keys("_streamx/notes")
    assert lake.report("usage", "update")["files_read"] == 0
    assert lake.keys("_streamx/notes") == notes


def test_late_rows_reach_an_hour_that_workers_have_merged(standalone: Pipeline) -> None:
    agent, lake = standalone.local("--grace", "1s"), standalone.lake
    for count in range(1, 5):
        derive(agent, lake, "trino", [trino(f"q{count}", second=60 - count)])
        for table in ("trino_query_completed", *DERIVED):
            eventually(lambda: len(lake.files(table)) == 1, f"the hour of {table} to be merged")
        assert lake.query("queries", "SELECT count(*), count(DISTINCT query_id) FROM t") == [(count, count)]
        assert lake.report("usage", "columns")["queries"] == count
    eventually(lambda: (lake.marker("queries", "2026-03-01", "10") or {}).get("rows") == 4, "its _SUCCESS")
