"""Split plans, against DuckDB's view of the same files."""

import random
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import duckdb
import pytest

from harness import Lake, Local, Pipeline, Server, eventually, streamx
from harness.programs import start_streamx
from servicelib import Spark, up
from servicelib.jvm import JDK_17, java, small_jvm
from servicelib.packages import install_all

HOURS = ["2026-03-01T22", "2026-03-01T23", "2026-03-02T00"]
ROWS_AN_HOUR = 6000
# Flags, the same in SQL, and the most of the table that the plan may hold.
FILTERS = [
    ([], "true", 1),
    (["--where", "Cluster_ID = 'etl'"], "cluster_id = 'etl'", 0.34),
    (["--where", "n=7001", "--where", "n=11"], "n IN (11, 7001)", 0.25),
    (["--where", "n>=9e3", "--where", "n<9500.5"], "n >= 9000 AND n < 9500.5", 0.25),
    (["--where", "late=TRUE"], "late", 0.34),
    (["--where", "late=null"], "late IS NULL", 0.67),
    (["--where", "dt=2026/03/01", "--where", "hour=23"], "dt = '2026-03-01' AND hour = '23'", 0.34),
    (
        ["--from", "2026-03-01 23:55", "--to", "2026-03-02T01:05+01:00"],
        "event_time >= '2026-03-01 23:55' AND event_time < '2026-03-02 00:05'",
        0.4,
    ),
]


def fill(folder: Path, lake: Lake, *flags: str) -> Lake:
    """A small buffer makes several row groups of each file. Only the last hour's files have `late`."""
    noise = random.Random(1)
    for index, hour in enumerate(HOURS):
        arguments = ["--lake", lake.location, "--flush", "1h", "--buffer", "1MiB", *flags]
        with Local(folder / "local", *arguments, env=lake.env) as local:
            lake.report("compact", "--disable")
            for minute in range(60):
                first = index * ROWS_AN_HOUR + minute * 100
                late = {"late": True} if hour == HOURS[-1] else {}
                rows = ({"n": n, "text": noise.choice("abc") * 60, **late} for n in range(first, first + 100))
                cluster = "etl" if index == 1 else "adhoc"
                assert local.post_lines(
                    "task", rows, event_time=f"{hour}:{minute:02}", cluster_id=cluster
                ).ids
            assert local.stop() == 0
    return lake


@pytest.fixture(scope="module")
def lake(tmp_path_factory: pytest.TempPathFactory) -> Lake:
    folder = tmp_path_factory.mktemp("splits")
    return fill(folder, Lake(folder / "a lake"))


@pytest.fixture(scope="module")
def server(lake: Lake) -> Iterator[Server]:
    with Server(lake.folder.parent / "serve", "--lake", lake.location, "--read-only") as server:
        yield server


def groups_in(split: dict[str, Any], path: Path) -> list[range]:
    """The row numbers of the groups that a split selects, which both of the engines' rules must agree on."""
    sql = """SELECT any_value(row_group_num_rows), arg_min(data_page_offset, column_id),
                    min(coalesce(dictionary_page_offset, data_page_offset)) + sum(total_compressed_size) // 2
             FROM parquet_metadata(?) GROUP BY row_group_id ORDER BY row_group_id"""
    within, groups, first = range(split["offset"], split["offset"] + split["length"]), [], 0
    for rows, first_page, midpoint in duckdb.execute(sql, [str(path)]).fetchall():
        assert (first_page in within) == (midpoint in within)
        groups += [range(first, first + rows)] if midpoint in within else []
        first += rows
    assert within.stop <= path.stat().st_size
    assert sum(map(len, groups)) == split["rows"] > 0
    return groups


def numbers_in(lake: Lake, split: dict[str, Any]) -> list[float]:
    path = lake.folder / split["path"].removeprefix(f"{lake.location}/")
    numbers = duckdb.execute("SELECT n FROM read_parquet(?)", [str(path)]).fetchall()
    return [numbers[row][0] for group in groups_in(split, path) for row in group]


def check(lake: Lake, flags: list[str], sql: str, share: float) -> None:
    matching = {n for (n,) in lake.query("task", f"SELECT n FROM t WHERE {sql}")}
    plan = lake.report("splits", "task", *flags, "--target-size", "10KB")
    planned = [n for split in plan["splits"] for n in numbers_in(lake, split)]
    assert len(planned) == len(set(planned)) == plan["rows"] <= share * len(HOURS) * ROWS_AN_HOUR
    assert matching
    assert matching <= set(planned)


@pytest.mark.parametrize(("flags", "sql", "share"), FILTERS)
def test_splits_hold_the_matching_rows_and_few_others(
    lake: Lake, flags: list[str], sql: str, share: float
) -> None:
    check(lake, flags, sql, share)


def test_paths_go_straight_into_duckdb(lake: Lake) -> None:
    command = ["splits", "Task", "--lake", lake.location, "--paths", "--target-size", "1"]
    paths = streamx(*command, "--where", "cluster_id=etl").stdout.splitlines()
    assert paths == [str(path) for path in lake.files("task") if "hour=23" in str(path)]
    sql = "SELECT count(*), min(hour) FROM read_parquet(?) WHERE cluster_id = 'etl'"
    assert duckdb.execute(sql, [paths]).fetchall() == [(ROWS_AN_HOUR, 23)]
    nothing = streamx(*command, "--where", "cluster_id=other")
    assert (nothing.returncode, nothing.stdout) == (0, "")


def test_files_are_cut_only_above_the_target(lake: Lake) -> None:
    sizes = {str(path): path.stat().st_size for path in lake.files("task")}
    whole = lake.report("splits", "task")["splits"]
    assert [(s["path"], s["offset"], s["length"], s["worker"]) for s in whole] == [
        (path, 0, size, None) for path, size in sizes.items()
    ]
    cut = lake.report("splits", "task", "--target-size", "1")
    assert len(cut["splits"]) > 3 * len(whole)
    assert cut["bytes"] == sum(sizes.values())
    text = streamx("splits", "task", "--lake", lake.location, "--workers", "east,west").stdout
    assert all(word in text for word in [*sizes, "east", "west", f"{len(sizes)} splits"])


def test_the_server_gives_the_commands_plan(lake: Lake, server: Server) -> None:
    for flags, _, _ in FILTERS:
        flags = [*flags, "--workers", "a,b,c", "--target-size", "10KB"]
        query = urlencode([(flag[2:], value) for flag, value in zip(flags[::2], flags[1::2], strict=True)])
        assert server.request("GET", f"/api/splits/task?{query}").json == lake.report(
            "splits", "task", *flags
        )
    paths = {"paths": list(map(str, lake.files("task")))}
    assert (
        server.request("GET", "/api/splits/task?paths").json
        == lake.report("splits", "task", "--paths")
        == paths
    )
    assert server.metric("streamx_catalog_files") >= len(paths["paths"])
    for metric in ("bytes", "footer_bytes", "footer_reads_total"):
        assert server.metric(f"streamx_catalog_{metric}") > 0


@pytest.mark.parametrize(
    ("table", "flags", "named"),
    [
        ("tusk", {}, "no table tusk"),
        ("task", {"where": "clustre=etl"}, "no column clustre"),
        ("task", {"where": "cluster_id"}, "column=value"),
        ("task", {"where": "n=1,000"}, "write a number"),
        ("task", {"where": "hour=24"}, "00 to 23"),
        ("task", {"where": "dt=03/01/2026"}, "write a date"),
        ("task", {"where": "cluster_id=etl AND n=1"}, "a --where of its own"),
        ("task", {"from": "soon"}, "write a time"),
        ("task", {"from": "2026-03-02", "to": "2026-03-01"}, "must be after"),
        ("task", {"workers": " , "}, "list of workers is empty"),
        ("task", {"workers": "a\x1b[2J"}, "control character"),
        ("task", {"target-size": "0"}, "above zero"),
    ],
)
def test_mistakes_are_named(
    lake: Lake, server: Server, table: str, flags: dict[str, str], named: str
) -> None:
    done = streamx("splits", table, "--lake", lake.location, *(f"--{k}={v}" for k, v in flags.items()))
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert named in done.stderr
    reply = server.request("GET", f"/api/splits/{table}?{urlencode(flags)}")
    assert reply.status == (400 if flags else 404)
    assert named in reply.json["error"]


def test_plans_follow_commits_and_drops_and_an_eleventh_worker_moves_little(standalone: Pipeline) -> None:
    local, lake = standalone.local(flush="1s"), standalone.lake
    lake.report("compact", "--disable")
    for hour in range(500):
        local.post_lines(
            "task", [{"n": n} for n in range(1 + hour % 50)], event_time=1772323200 + hour * 3600
        )
    eventually(lambda: len(lake.files("task")) == 500, "a file for each hour")
    servers = [local.site, standalone.serve("--read-only")]

    def owners(workers: str) -> dict[str, str]:
        splits = lake.report("splits", "task", "--workers", workers)["splits"]
        return {split["path"]: split["worker"] for split in splits}

    names = [f"w{number}" for number in range(11)]
    ten, eleven = owners(",".join(names[:10])), owners(",".join(names))
    assert owners("\ufeff" + "\r\n".join(reversed(names)) + "\r\n\r\nw1") == eleven
    assert sum(ten[path] != eleven[path] for path in ten) < 0.15 * len(ten) == 75
    loads = Counter[str]()
    for path, worker in eleven.items():
        loads[worker] += Path(path).stat().st_size
    assert all(0.7 < loads[name] * 11 / loads.total() < 1.15 for name in names)

    def files() -> list[Any]:
        return [server.request("GET", "/api/splits/task").json.get("files") for server in servers]

    assert files() == [500, 500]
    local.post("task", {"n": 1})
    lake.wait_for_rows("task", 12751)
    assert files() == [501, 501]
    lake.report("drop", "task", "--to", "2026-03-02", "--yes")
    assert files() == [477, 477]
    lake.report("drop", "task", "--yes")
    assert files() == [None, None]


def test_a_damaged_file_is_named_and_the_rest_is_planned(lake: Lake, tmp_path: Path) -> None:
    copy = Lake(shutil.copytree(lake.folder, tmp_path / "lake"))
    first, second, *_ = copy.files("task")
    first.write_bytes(first.read_bytes()[:1000])
    second.write_bytes(b"rewritten" + second.read_bytes())
    flags = ("--where", "late=true")
    plan = copy.report("splits", "task", *flags)
    assert [file["path"] for file in plan["unreadable_files"]] == [str(first), str(second)]
    assert plan["files"] == lake.report("splits", "task", *flags)["files"] + 2
    done = streamx("splits", "task", *flags, "--paths", "--lake", copy.location)
    assert (done.returncode, str(first) in done.stderr) == (0, True)


def test_a_server_plans_every_row_once_while_hours_are_compacted(standalone: Pipeline) -> None:
    lake = standalone.lake
    for _ in range(3):
        local = standalone.local()
        lake.report("compact", "--disable")
        for hour in range(40):
            local.post_lines("task", [{"n": n} for n in range(5)], event_time=1772323200 + hour * 3600)
        assert local.stop() == 0
    server = standalone.serve("--read-only")

    def planned_files() -> int:
        plan = server.request("GET", "/api/splits/task?where=n%3C5").json
        assert (plan.get("rows"), plan.get("unreadable_files")) == (600, []), plan.get("error")
        return int(plan["files"])

    assert planned_files() >= 120
    with start_streamx("compact", "--enable", "--lake", lake.location) as compacting:
        while compacting.poll() is None:
            planned_files()
    assert (compacting.returncode, planned_files()) == (0, 40)


def test_on_s3_with_int96_times_and_a_footer_larger_than_the_first_read(tmp_path: Path) -> None:
    lake = fill(tmp_path, Lake.on_s3(tmp_path / "lake", up("s3")), "--timestamps", "int96")
    check(lake, *FILTERS[2])
    check(lake, *FILTERS[-1][:2], share=0.67)
    with Local(tmp_path / "wide", "--lake", lake.location, env=lake.env) as local:
        for hour, letter in zip(HOURS, "abc", strict=True):
            local.post("wide", {f"field_{n}": letter * 100 for n in range(900)}, event_time=hour)
        assert local.stop() == 0
    (split,) = lake.report("splits", "wide", "--where", f"field_899={'b' * 100}")["splits"]
    content = lake.read(split["path"].removeprefix(f"{lake.location}/"))
    assert "hour=23" in split["path"]
    assert len(content) == split["length"] > int.from_bytes(content[-8:-4], "little") > 128 << 10


@pytest.mark.engines
def test_parquet_java_reads_the_same_rows_from_each_split(lake: Lake, tmp_path: Path) -> None:
    install_all(Spark.packages)
    splits = lake.report("splits", "task", "--where", "n>2500", "--target-size", "10KB")["splits"]
    source = Path(__file__).parents[1] / "harness/ReadSplits.java"
    command = [str(java(JDK_17)), *small_jvm("256m"), "-cp", f"{Spark(tmp_path).home}/jars/*", str(source)]
    arguments = [str(split[key]) for split in splits for key in ("path", "offset", "length")]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, check=True)
    read = [list(map(float, line.split())) for line in done.stdout.splitlines()]
    assert read == [numbers_in(lake, split) for split in splits]
