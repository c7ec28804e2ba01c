"""The lake ends equal to the source, whatever order transactions commit in and whenever an import dies."""

import itertools
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

import pymysql
import pytest

from harness import Lake, eventually, streamx
from harness.lake import GUARD
from harness.mysql import Source
from harness.proxy import Fault, Request, StoreProxy
from servicelib import up

NODES = "CREATE TABLE nodes (id BIGINT AUTO_INCREMENT PRIMARY KEY, state VARCHAR(40), changed DATETIME)"
COLUMNS = "id, state, changed"
NOON = datetime(2026, 3, 1, 12)
SMALL = ("--range-rows", "50", "--batch", "2KiB")


def fill(source: Source, rows: int) -> None:
    source.run(NODES)
    source.insert("nodes", [(None, "up", NOON + timedelta(seconds=n)) for n in range(rows)])


@pytest.mark.parametrize("check", ["id", "changed"])
def test_append_takes_a_row_that_commits_after_later_ones(source: Source, check: str) -> None:
    fill(source, 120)
    late = source.begin("INSERT INTO nodes VALUES (NULL, 'late', '2020-01-01')")
    source.begin("INSERT INTO nodes VALUES (NULL, 'hole', NOW())").rollback()
    source.insert("nodes", [(None, "after", NOON + timedelta(days=1))] * 100)
    flags = ("--append", check, *SMALL)
    assert [source.imported("nodes", *flags)["rows"] for _ in range(2)] == [220, 0]
    late.commit()
    source.insert("nodes", [(-5, "below", NOON), (None, "no time", None)])
    assert source.imported("nodes", *flags)["rows"] == 3
    source.assert_equal(COLUMNS, "nodes", "nodes")
    assert source.imported("nodes", *flags)["rows_read"] == 0


def test_append_keeps_deleted_rows_and_is_not_misled_by_them(source: Source) -> None:
    fill(source, 10)
    source.run("DELETE FROM nodes WHERE id = 5")
    source.imported("nodes", "--append", "id")
    source.run("DELETE FROM nodes WHERE id = 6", "INSERT INTO nodes VALUES (5, 'late', NULL)")
    report = source.imported("nodes", "--append", "id")
    assert (report["rows"], report["deleted"]) == (1, 1)
    assert source.query("SELECT id FROM nodes ORDER BY id") == [(n,) for n in range(1, 11)]


def test_modified_sees_what_the_check_column_hides(source: Source) -> None:
    fill(source, 300)
    source.run("UPDATE nodes SET state = 'plumless' WHERE id = 4")
    flags = ("--modified", "changed", *SMALL)
    late = source.begin("UPDATE nodes SET state = 'late', changed = '2026-03-01 12:00:30' WHERE id = 1")
    source.imported("nodes", *flags)
    late.commit()
    for change in [
        "DO 0",
        "UPDATE nodes SET state = 'same second' WHERE id = 300",
        "UPDATE nodes SET state = 'clock stepped back', changed = '2001-01-01' WHERE id = 300",
        "UPDATE nodes SET state = NULL, changed = NULL WHERE id = 100",
        "UPDATE nodes SET state = '' WHERE id = 100",
        # The two have one CRC-32.
        "UPDATE nodes SET state = 'buckeroo' WHERE id = 4",
        "UPDATE nodes SET id = 1000 WHERE id = 7",
        "DELETE FROM nodes WHERE id BETWEEN 20 AND 180",
        "INSERT INTO nodes VALUES (50, 'up', '2026-03-01 12:00:49')",
        "TRUNCATE nodes",
    ]:
        source.run(change)
        source.imported("nodes", *flags)
        source.assert_equal(COLUMNS, "nodes", "nodes_current")
    assert len(source.lake.keys("_streamx/notes")) == 2


def test_only_changed_rows_are_read_when_the_check_column_tells_the_truth(source: Source) -> None:
    fill(source, 500)
    flags = ("--modified", "changed", "--partition-by", "changed", *SMALL)
    source.imported("nodes", *flags)
    source.run("UPDATE nodes SET state = 'down', changed = '2026-04-02 07:30:00' WHERE id % 25 = 0")
    report = source.imported("nodes", *flags)
    assert (report["rows_read"], report["rows"], report["source_rows"]) == (20, 20, 500)
    assert source.query("SELECT dt, hour, count(*) FROM nodes_current GROUP BY ALL ORDER BY ALL") == [
        ("2026-03-01", "12", 480),
        ("2026-04-02", "07", 20),
    ]


def test_scattered_times_make_few_files(source: Source) -> None:
    source.run(NODES)
    source.insert("nodes", [(None, "up", NOON + timedelta(hours=n * 37 % 100)) for n in range(10_000)])
    flags = ("--modified", "changed", "--partition-by", "changed", "--range-rows", "300", "--batch", "64KiB")
    assert source.imported("nodes", *flags)["rows"] == 10_000
    assert 100 <= len(source.lake.files("nodes")) < 130
    source.run("UPDATE nodes SET state = 'down' WHERE id % 3 = 0", "DELETE FROM nodes WHERE id % 7 = 0")
    source.imported("nodes", *flags)
    source.assert_equal(COLUMNS, "nodes", "nodes_current")
    misplaced = "NOT import_deleted AND strftime(changed, '%Y-%m-%d%H') != dt || hour"
    assert source.query(f"SELECT id FROM nodes WHERE {misplaced}") == []


@contextmanager
def writers(source: Source, change: Callable[[Any, random.Random], None]) -> Iterator[None]:
    """Each holds its transactions open for a while, so that they commit out of order, or not at all."""
    stop = threading.Event()

    def write(seed: int, connection: "pymysql.Connection[Any]") -> int:
        dice, commits = random.Random(seed), 0
        while not stop.is_set():
            try:
                connection.begin()
                change(connection.cursor(), dice)
                stop.wait(dice.choice([0.01, 0.03, 0.6]))
                connection.rollback() if dice.random() < 0.1 else connection.commit()
                commits += 1
            except pymysql.OperationalError as error:
                if "Deadlock" not in str(error):
                    raise
        return commits

    with ThreadPoolExecutor(4) as pool:
        running = [pool.submit(write, seed, source.connect()) for seed in range(4)]
        try:
            yield
        finally:
            stop.set()
    assert all(writer.result() for writer in running)


def kill_at_random(source: Source, flags: tuple[str, ...], check: Callable[[], None]) -> None:
    """Runs two at once, and kills both at some time within the length of an import."""
    dice, began = random.Random(9), time.monotonic()
    source.imported("nodes", *flags, "--into", "timing")
    length, killed = time.monotonic() - began, 0
    while killed < 16:
        pair = [source.start("--table", "nodes", *flags) for _ in range(2)]
        for process in pair:
            time.sleep(dice.random() * length / 3)
            process.kill()
            output, _ = process.communicate()
            assert process.returncode in (0, -9), output
            killed += process.returncode != 0
        check()


@pytest.mark.parametrize("mode", ["--append", "--modified"])
def test_writers_rivals_and_kills(source: Source, mode: str) -> None:
    def change(cursor: Any, dice: random.Random) -> None:
        when = dice.choice(["NOW()", "NOW()", "NULL", "NOW() - INTERVAL 1 HOUR"])
        cursor.execute(f"INSERT INTO nodes VALUES (NULL, UUID(), {when}), (NULL, UUID(), {when})")
        if mode == "--modified":
            cursor.execute(
                f"UPDATE nodes SET state = UUID(), changed = {when} WHERE id = {dice.randrange(900)}"
            )
            cursor.execute(f"DELETE FROM nodes WHERE id = {dice.randrange(3000)}")

    def nothing_is_doubled() -> None:
        key = "id" if mode == "--append" else "id, import_version"
        assert source.lake.query("nodes", f"SELECT id FROM t GROUP BY {key} HAVING count(*) > 1") == []

    fill(source, 800)
    flags = (mode, "changed", "--partition-by", "changed", *SMALL)
    with writers(source, change):
        kill_at_random(source, flags, nothing_is_doubled)
        rivals = [source.start("--table", "nodes", *flags) for _ in range(2)]
        for rival in rivals:
            output, _ = rival.communicate()
            assert rival.returncode == 0, output
    source.imported("nodes", *flags)
    source.assert_equal(COLUMNS, "nodes", "nodes" if mode == "--append" else "nodes_current")
    assert streamx("audit", "--lake", source.lake.location).returncode == 0


def test_a_snapshot_is_one_instant_and_never_half_there(source: Source) -> None:
    def transfer(cursor: Any, dice: random.Random) -> None:
        cursor.execute(f"UPDATE nodes SET load_ = load_ - 1 WHERE id = {dice.randrange(1, 1000)}")
        cursor.execute(f"UPDATE nodes SET load_ = load_ + 1 WHERE id = {dice.randrange(2000, 3000)}")

    def each_is_whole() -> None:
        if snapshots_in_folders(source.lake) is None:
            return
        totals = source.lake.query("nodes", "SELECT count(*), sum(load_) FROM t GROUP BY dt, hour")
        assert set(totals) <= {(3000, 0)}

    fill(source, 3000)
    source.run("ALTER TABLE nodes ADD load_ INT NOT NULL DEFAULT 0")
    flags = ("--range-rows", "10", "--batch", "16KiB")
    with writers(source, transfer):
        kill_at_random(source, flags, each_is_whole)
        for _ in range(2):
            source.imported("nodes", *flags)
            each_is_whole()
    source.imported("nodes", *flags)
    source.assert_equal("id, load_", "nodes", "nodes_latest")
    assert source.query("SELECT sum(abs(load_)) > 0 FROM nodes_latest") == [(True,)]


def snapshots_in_folders(lake: Lake) -> set[tuple[Any, ...]] | None:
    """Each one's count of rows, or None while a guard that a kill has left fails readers."""
    if any(GUARD in key for key in lake.keys("nodes")):
        return None
    return set(lake.query("nodes", "SELECT count(*) FROM t GROUP BY dt"))


def kill_before_write(source: Source, number: int) -> bool:
    """Runs an import up to that write to the store. False if it ends sooner."""
    writes = itertools.count()
    reached = threading.Event()
    killed = threading.Event()

    def hold(request: Request) -> Fault | None:
        if request.method == "GET" or "/probe" in request.path or next(writes) < number:
            return None
        reached.set()
        killed.wait()
        return Fault.UNAVAILABLE

    direct = source.lake.env
    with StoreProxy(direct["AWS_ENDPOINT_URL"]) as proxy:
        proxy.decide = hold
        source.lake.env = direct | proxy.env
        process = source.start("--table", "nodes")
        eventually(lambda: reached.is_set() or process.poll() == 0, f"write {number}")
        process.kill()
        killed.set()
    source.lake.env = direct
    return reached.is_set()


def test_a_snapshot_on_s3_replaces_another_through_a_kill_at_each_write(source: Source) -> None:
    lake = source.lake = Lake.on_s3(source.lake.folder, up("s3"))
    fill(source, 100)
    source.imported("nodes")
    seen = set()
    for number in itertools.count():
        rows = 99 - number
        source.run(f"DELETE FROM nodes WHERE id > {rows}")
        if not kill_before_write(source, number):
            break
        found = snapshots_in_folders(lake)
        seen.add("guard" if found is None else {rows: "new", rows + 1: "old"}[min(found)[0]])
        source.imported("nodes")
        assert min(snapshots_in_folders(lake) or []) == (rows,)
    assert seen == {"old", "guard", "new"}
    assert lake.report("audit")["ok"]
