"""An imported table stays whole for its readers through new snapshots and compaction."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event, Lock

import pytest

from harness import Lake, Pipeline, eventually
from harness.catalogs import Catalog, GlueCatalog
from harness.lake import GUARD, query_files
from harness.mysql import Source
from harness.proxy import Request, StoreProxy
from servicelib import Glue, shared, up

COLUMNS = "id, state, made"
INCREMENTAL = ("id", "--partition-by", "made")


@pytest.fixture
def glue(source: Source) -> Catalog:
    """The source's lake moves to S3."""
    source.lake = Lake.on_s3(source.lake.folder, up("s3", "glue"))
    catalog = GlueCatalog(shared(Glue))
    source.lake.env |= catalog.env
    return catalog


@pytest.fixture(autouse=True)
def _nodes(source: Source) -> None:
    source.run("CREATE TABLE nodes (id INT AUTO_INCREMENT PRIMARY KEY, state TEXT, made DATETIME)")


def grow(source: Source, rows: int) -> None:
    """The rows take turns in three hours."""
    source.insert("nodes", [(None, "up", f"2026-03-01 1{n % 3}:30") for n in range(rows)])


def rows_under(lake: Lake, location: str) -> int | None:
    """What an engine counts in a partition's folder, or None if it would fail on the guard."""
    folder = location.split(lake.location.removeprefix("s3://"))[1].strip("/")
    keys = [key for key in lake.keys(folder) if not Path(key).name.startswith("_")]
    if any(GUARD in key for key in keys):
        return None
    for key in keys:
        (lake.folder / key).parent.mkdir(parents=True, exist_ok=True)
        (lake.folder / key).write_bytes(lake.read(key))
    return len(query_files([lake.folder / key for key in keys], "SELECT id FROM t"))


def latest_location(catalog: Catalog) -> str:
    partitions = catalog.partitions("nodes")
    return partitions[max(partitions)].location


def planned_rows(lake: Lake) -> int:
    """Of the latest snapshot."""
    return int(lake.report("splits", "nodes")["splits"][-1]["rows"])


def latest_in_folders(lake: Lake) -> int:
    ((count,),) = lake.query("nodes", "SELECT count(*) FROM t GROUP BY dt ORDER BY dt DESC LIMIT 1")
    return int(count)


@pytest.mark.parametrize("is_registered", [False, True], ids=["without a catalog", "with a catalog"])
def test_readers_find_one_snapshot_at_every_step(source: Source, glue: Catalog, is_registered: bool) -> None:
    flags = ["--grace", "0s", *(glue.flags if is_registered else [])]
    direct = Lake(source.lake.folder, source.lake.location, source.lake.env)
    grow(source, 10)
    home = f"{direct.location}/{source.imported('nodes', *flags)['partition']}"
    grow(source, 5)
    in_folder: set[int | None] = set()
    in_catalog: set[int | None] = set()
    turn = Lock()

    def look(request: Request) -> None:
        if request.method in ("PUT", "DELETE") and "/_streamx/" not in request.path:
            with turn:
                in_folder.add(rows_under(direct, home))
                if is_registered:
                    in_catalog.add(rows_under(direct, latest_location(glue)))

    with StoreProxy(direct.env["AWS_ENDPOINT_URL"]) as proxy:
        proxy.decide = look
        source.lake.env |= proxy.env
        source.imported("nodes", *flags)
    assert 10 in in_folder
    assert in_folder <= {10, 15, None}
    assert in_catalog == ({10, 15} if is_registered else set())
    assert (latest_in_folders(direct), direct.keys("_moving")) == (15, [])


@pytest.mark.parametrize("finisher", ["import", "worker"])
def test_the_folder_follows_the_catalog_after_the_grace_period(
    source: Source, standalone: Pipeline, glue: Catalog, finisher: str
) -> None:
    lake = standalone.lake = source.lake
    source.run("CREATE TABLE other (id INT PRIMARY KEY)")
    grow(source, 10)
    source.imported("nodes", *glue.flags)
    home = latest_location(glue)
    grow(source, 5)
    done = source.attempt("--table", "nodes", "--grace", "3s", *glue.flags)
    assert (done.returncode, "folder keeps its earlier rows" in done.stdout) == (0, True), done.stderr
    assert (rows_under(lake, latest_location(glue)), planned_rows(lake)) == (15, 15)
    assert rows_under(lake, home) == 10

    if finisher == "worker":
        standalone.local(*glue.flags)

    def is_finished() -> bool:
        if finisher == "import":
            source.imported("other", "--append", "id", *glue.flags)
        return not lake.keys("_moving")

    eventually(is_finished, "the swap to end")
    assert (latest_location(glue), rows_under(lake, home), planned_rows(lake)) == (home, 15, 15)
    assert lake.report("audit")["ok"]


def test_snapshots_within_one_grace_period_each_reach_the_catalog(source: Source, glue: Catalog) -> None:
    counts = {}
    for rows in (5, 10, 15):
        grow(source, 5)
        source.imported("nodes", *glue.flags)
        counts[latest_location(glue)] = rows
        assert planned_rows(source.lake) == rows
        # A query that began at any of these places can still finish.
        assert {location: rows_under(source.lake, location) for location in counts} == counts
    assert len(counts) == 3


def test_snapshots_more_frequent_than_the_grace_period_reach_the_folder(
    source: Source, glue: Catalog
) -> None:
    def folder_moves_on() -> bool:
        grow(source, 1)
        source.imported("nodes", "--grace", "5s", *glue.flags)
        return latest_in_folders(source.lake) > 1

    eventually(folder_moves_on, "a later snapshot in the folder")


@pytest.mark.parametrize(("mode", "view"), [("--append", "nodes"), ("--modified", "nodes_current")])
def test_compact_merges_a_lake_that_only_imports_write(source: Source, mode: str, view: str) -> None:
    for _ in range(2):
        for _ in range(3):
            grow(source, 6)
            if mode == "--modified":
                source.run("UPDATE nodes SET state = UUID() WHERE id % 2 = 0")
            source.imported("nodes", mode, *INCREMENTAL)
        before = source.query("FROM nodes ORDER BY ALL")
        assert len(source.lake.files("nodes")) > 3
        source.lake.report("compact")
        assert len(source.lake.files("nodes")) == 3
        assert source.query("FROM nodes ORDER BY ALL") == before
        source.assert_equal(COLUMNS, "nodes", view)
        assert source.imported("nodes", mode, *INCREMENTAL)["rows"] == 0
    assert source.lake.report("audit")["ok"]


def test_a_worker_merges_an_incremental_import(source: Source, standalone: Pipeline) -> None:
    for _ in range(3):
        grow(source, 6)
        source.imported("nodes", "--append", *INCREMENTAL)
    standalone.local("--grace", "1s")
    eventually(lambda: len(source.lake.files("nodes")) == 3, "one file an hour")
    source.assert_equal(COLUMNS, "nodes", "nodes")


@pytest.fixture
def compacting(source: Source) -> Iterator[list[int]]:
    """Runs `streamx compact` again and again. Gives how many hours each run has merged."""
    grow(source, 90)
    source.imported("nodes", "--modified", *INCREMENTAL)
    stop = Event()
    merged: list[int] = []

    def compact() -> None:
        while not stop.is_set():
            merged.append(source.lake.report("compact")["hours"])

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(compact)
        yield merged
        stop.set()
    running.result()


def test_changes_are_imported_while_their_hours_are_compacted(source: Source, compacting: list[int]) -> None:
    current = "SELECT id, state FROM t QUALIFY import_version = max(import_version) OVER (PARTITION BY id)"
    for step in range(1, 9):
        grow(source, 30)
        source.run(f"UPDATE nodes SET state = UUID() WHERE id % 5 = {step % 5}")
        source.run(f"DELETE FROM nodes WHERE id = {step * 11}")
        source.imported("nodes", "--modified", *INCREMENTAL, "--range-rows", "20", "--batch", "1KiB")
        found = source.lake.query("nodes", f"{current} AND NOT import_deleted ORDER BY id")
        assert found == source.run("SELECT id, state FROM nodes ORDER BY id")
    assert any(compacting)
