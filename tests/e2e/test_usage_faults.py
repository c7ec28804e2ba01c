"""Damaged files, strangers and rivals stop neither the update nor a report that can do without them."""

from collections.abc import Callable
from pathlib import Path

import pytest

from harness import Lake, Pipeline, eventually, streamx
from harness.catalogs import Catalog
from harness.lake import open_duckdb
from harness.query_events import START, trino
from harness.usage import DERIVED, derive, store


def truncate(file: Path) -> None:
    file.write_bytes(file.read_bytes()[:-100])


def rewrite(file: Path) -> None:
    other = file.with_suffix(".new")
    with open_duckdb() as connection:
        connection.execute(
            f"COPY (FROM read_parquet('{file}', hive_partitioning = false)) TO '{other}' (FORMAT parquet)"
        )
    other.replace(file)


def garble(file: Path) -> None:
    content = file.read_bytes()
    footer = int.from_bytes(content[-8:-4], "little") + 8
    file.write_bytes(content[:4] + b"\xff" * (len(content) - footer - 4) + content[-footer:])


def file_of(lake: Lake, table: str, hour: str) -> Path:
    (file,) = (file for file in lake.files(table) if file.parent.name == f"hour={hour}")
    return file


def query_ids(lake: Lake) -> list[str]:
    return [query_id for (query_id,) in lake.query("queries", "SELECT query_id FROM t ORDER BY 1")]


@pytest.mark.parametrize("damage", [truncate, rewrite, garble, Path.unlink])
def test_a_damaged_file_of_events_is_passed_over_and_named(
    standalone: Pipeline, damage: Callable[[Path], None]
) -> None:
    agent, lake = standalone.local(), standalone.lake
    store(agent, lake, "trino", [trino(f"q{hour}", second=3600 * hour) for hour in range(3)])
    assert agent.stop() == 0
    file = file_of(lake, "trino_query_completed", "11")
    key, content = str(file.relative_to(lake.folder)), file.read_bytes()
    damage(file)

    done = streamx("usage", "update", "--rebuild", "--lake", lake.location)
    assert (done.returncode, f"Passed over {key}" in done.stdout) == (0, True), done.stderr
    assert query_ids(lake) == ["q0", "q2"]
    assert lake.report("usage", "update")["passed_over"] == []
    server = standalone.serve("--read-only")
    said = {
        "columns": "warnings",
        "advise": "warnings",
        "routing": "warnings",
        "alerts": "notes",
        "queues": "notes",
    }
    for report, field in said.items():
        assert key in " ".join(lake.report("usage", report)[field]), report
        assert key in streamx("usage", report, "--lake", lake.location).stdout, report
    assert key in server.request("GET", "/api/activity").json["warnings"][0]
    assert lake.report("usage", "columns", "--from", "2026-03-01T12")["warnings"] == []

    file.write_bytes(content)
    assert lake.report("usage", "update", "--rebuild")["queries_added"] == 3
    assert lake.report("usage", "columns")["warnings"] == []


def test_a_damaged_file_of_queries_stops_only_what_needs_its_rows(standalone: Pipeline) -> None:
    agent, lake = standalone.local(), standalone.lake
    derive(agent, lake, "trino", [trino("first"), trino("last", second=60), trino("apart", second=3600)])
    assert agent.stop() == 0
    file = file_of(lake, "queries", "10")
    truncate(file)

    done = streamx("usage", "queues", "--lake", lake.location)
    assert (done.returncode, file.name in done.stderr) == (1, True)
    assert lake.report("usage", "queues", "--from", "2026-03-01T11")["queries"] == 1
    agent.start()
    assert agent.post("trino", trino("between", second=30)).ids
    eventually(lambda: lake.report("usage", "columns")["queries"] == 4, "the update to go on")
    eventually(lambda: f"go on without queries/dt=2026-03-01/hour=10/{file.name}" in agent.log, "its warning")

    streamx("audit", "--accept", str(file.relative_to(lake.folder)), "--lake", lake.location)
    eventually(lambda: lake.report("usage", "columns")["queries"] == 2, "the summaries to lose its rows")
    assert lake.report("usage", "queues")["queries"] == 2


def test_alerts_go_on_without_a_damaged_file_of_node_events(standalone: Pipeline) -> None:
    agent, lake = standalone.local(), standalone.lake
    derive(agent, lake, "trino", [trino("q")])
    assert agent.post("cluster", {"event": "node_allocated", "node_id": "n", "time": START.isoformat()}).ids
    assert agent.stop() == 0
    (file,) = lake.files("cluster")
    truncate(file)
    report = lake.report("usage", "alerts", "--from", "2026-03-01")
    assert (report["queries"], file.name in " ".join(report["notes"])) == (1, True)


@pytest.mark.parametrize("content", ["", "done\n"])
def test_a_strangers_success_file_has_no_effect(standalone: Pipeline, content: str) -> None:
    agent, lake = standalone.local(), standalone.lake
    derive(agent, lake, "trino", [trino("q")])
    eventually(lambda: lake.marker("trino_query_completed", "2026-03-01", "10"), "the hour of the events")
    assert agent.stop() == 0
    for table in ("trino_query_completed", *DERIVED):
        (lake.folder / table / "dt=2026-03-01/hour=10/_SUCCESS").write_text(content)

    assert lake.report("usage", "update", "--rebuild")["queries_added"] == 1
    assert lake.marker("queries", "2026-03-01", "10")["rows"] == 1
    assert lake.report("usage", "columns")["queries"] == 1


def test_a_rebuild_finishes_beside_other_updates(standalone: Pipeline) -> None:
    agent, lake, count = standalone.local(), standalone.lake, 30
    standalone.serve()
    derive(agent, lake, "trino", [trino(f"q{hour}", second=3600 * hour) for hour in range(count)])
    for _ in range(4):
        done = streamx("usage", "update", "--rebuild", "--lake", lake.location)
        assert done.returncode == 0, done.stderr
        assert lake.report("usage", "columns")["queries"] == count
        eventually(lambda: lake.count("queries") == count, "the rows in their folders")
    assert [lake.count(table) for table in DERIVED] == [count, 2 * count, 5 * count]


@pytest.mark.parametrize("catalog", ["glue"], indirect=True)
def test_a_rebuild_finishes_beside_a_worker_with_a_catalog(pipeline: Pipeline, catalog: Catalog) -> None:
    agent, lake = pipeline.agent(), pipeline.lake
    pipeline.worker(*catalog.flags)
    pipeline.serve()
    for name in "ab":
        derive(agent, lake, "trino", [trino(f"{name}{hour}", second=3600 * hour) for hour in range(3)])
    # One hour waits out the grace period of its expiry, and the others that of their compaction.
    for table in ("trino_query_completed", *DERIVED):
        lake.report("drop", table, "--to", "2026-03-01T11", "--grace", "1h", "--yes")
    eventually(lambda: len(lake.keys("_moving/queries")) >= 2, "the hours to be merged")

    assert streamx("usage", "update", "--rebuild", "--lake", lake.location, env=lake.env).returncode == 0
    catalog.wait_for_hours("queries", "2026-03-01T11", "2026-03-01T12")
    kept = "SELECT count(*), count(DISTINCT query_id) FROM t WHERE hour > '10'"
    eventually(lambda: lake.query("queries", kept) == [(4, 4)], "the rows in their folders")
    assert lake.report("usage", "columns")["queries"] == 4
