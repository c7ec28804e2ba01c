"""Every engine reads the same values from a table that gained columns, before and after compaction."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

from harness import Lake, Pipeline, streamx
from harness.catalogs import MetastoreCatalog
from harness.lake import open_duckdb
from harness.small_files import local_without_compaction
from servicelib import Hive, Hive3, Metastore, Metastore4, Presto, Spark, Trino, shared, up
from servicelib.hive_driver import HiveDriver
from servicelib.support import CHECKOUT, read_properties

Run = Callable[[Sequence[str]], list[list[Any]]]
ZONE = "Asia/Kathmandu"
JAVA_OPTIONS = f"-Duser.timezone={ZONE} -Dfile.encoding=UTF-8 -XX:+UseSerialGC -XX:TieredStopAtLevel=1"
AWKWARD_KEY = "it's `a`; \\ ${env:HOME} --"

# Long values are written as pages of our own.
LONG = "a" * 600

# Each is a file of its own. The second adds columns to an hour that is registered already.
EVENTS: list[tuple[str, object]] = [
    ("2026-03-01T10:00:00.001Z", {"select": "größe ✓", "Task ID": 2**63 - 1}),
    ("2026-03-01T10:59:59.999Z", {"Task ID": -7, "order": 0.1, "end": True, "tags": [LONG]}),
    ("2026-03-08T23:30:00.123Z", {"order": 2.5, "end": False, AWKWARD_KEY: "x"}),
    ("2026-03-08T23:45:00.456Z", b"\xff\x00"),
]
COLUMNS = ["select", "task_id", "order", "end", "tags", "it_s_a_env_home", "dt", "hour"]
EXPECTED: list[list[object]] = [
    ["2026-03-01 10:00:00.001", None, "größe ✓", 2**63 - 1, None, None, None, None, "2026-03-01", "10"],
    ["2026-03-01 10:59:59.999", None, None, -7, 0.1, True, f'["{LONG}"]', None, "2026-03-01", "10"],
    ["2026-03-08 23:30:00.123", None, None, None, 2.5, False, None, "x", "2026-03-08", "23"],
    ["2026-03-08 23:45:00.456", "FF00", None, None, None, None, None, None, "2026-03-08", "23"],
]


def fill(pipeline: Pipeline, *flags: str, catalog: MetastoreCatalog | None = None) -> None:
    """The table's name is a reserved word too."""
    local = local_without_compaction(pipeline, *flags)
    for count, (time, payload) in enumerate(EVENTS, 1):
        local.post("table", payload, event_time=time)
        pipeline.lake.wait_for_rows("table", count)
        if catalog:
            catalog.wait_for_hours("table", *{time[:13] for time, _ in EVENTS[:count]})
    local.stop()


def select(table: str, quote: str, time: str = "event_time", to_hex: str = "hex") -> str:
    columns = ", ".join(f"{quote}{name}{quote}" for name in COLUMNS)
    return f"SELECT {time}, {to_hex}(payload_bytes), {columns} FROM {table}{quote}table{quote}"


def as_text(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    def text(value: object) -> str:
        return "NULL" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)

    return sorted([text(value) for value in row] for row in rows)


def check_engine(pipeline: Pipeline, metastore: Metastore, form: str, dialect: str, run: Run) -> None:
    """Reads a merged table in its side folders, a registered one, and one from `streamx ddl`, run twice."""
    merged = MetastoreCatalog(metastore)
    fill(pipeline, *merged.flags, "--timestamps", form, catalog=merged)
    pipeline.lake.report("compact", "--enable", *merged.flags)
    assert all("/_moving/" in partition.location for partition in merged.partitions("table").values())
    assert pipeline.lake.report("tables", "table")["files"] == 2

    pipeline.lake = Lake.on_s3(pipeline.folder / "unmerged", pipeline.lake.env)
    catalog = MetastoreCatalog(metastore)
    fill(pipeline, *catalog.flags, "--timestamps", form, catalog=catalog)
    by_hand = MetastoreCatalog(metastore)
    databases = (merged.database, catalog.database, by_hand.database)
    if dialect == "trino":
        queries = [select(f"{database}.", '"', to_hex="to_hex") for database in databases]
    else:
        queries = [select(f"{database}.", "`") for database in databases]
    rows = run([*pipeline.lake.ddl(dialect, "table", "--database", by_hand.database) * 2, *queries])
    assert as_text([row for row in rows if len(row) > 1]) == as_text(EXPECTED * 3)
    for each in (catalog, by_hand):
        assert each.wait_for_column("table", "tags").columns["it_s_a_env_home"] == ("string", AWKWARD_KEY)


@pytest.mark.parametrize("form", ["int96", "int64"])
@pytest.mark.parametrize("kind", [Trino, pytest.param(Presto, marks=pytest.mark.engines)])
def test_trino_and_presto(pipeline: Pipeline, kind: type[Trino | Presto], form: str) -> None:
    up("metastore", kind.name)

    def run(statements: Sequence[str]) -> list[list[Any]]:
        return [row for sql in statements for row in shared(kind).query(sql, catalog="hive")]

    check_engine(pipeline, shared(Metastore), form, "trino", run)


@pytest.mark.engines
@pytest.mark.parametrize("form", ["int96", "int64"])
def test_spark(pipeline: Pipeline, form: str) -> None:
    up("s3", "metastore", "spark")

    def run(statements: Sequence[str]) -> list[list[Any]]:
        return shared(Spark).sql(statements, "--driver-java-options", JAVA_OPTIONS)

    check_engine(pipeline, shared(Metastore), form, "spark", run)


@pytest.mark.engines
@pytest.mark.parametrize(("major", "form"), [(3, "int96"), (4, "int96"), (4, "int64")])
def test_hive(pipeline: Pipeline, tmp_path: Path, major: int, form: str) -> None:
    release, metastore = (Hive3, shared(Metastore)) if major == 3 else (Hive, shared(Metastore4))
    up(metastore.name)
    hive = HiveDriver(tmp_path / "hive", release, metastore)
    # To Hive 4 an INT64 timestamp is an instant, which it shows in the JVM's zone.
    zone = ZONE if form == "int96" else "UTC"
    check_engine(pipeline, metastore, form, "hive", lambda statements: hive.run(statements, zone))


@pytest.mark.parametrize("form", ["int96", "int64"])
def test_duckdb(standalone: Pipeline, form: str) -> None:
    standalone.lake = Lake(standalone.folder / "it's a lake")
    fill(standalone, "--timestamps", form)
    query = select("", '"', "strftime(event_time, '%Y-%m-%d %H:%M:%S.%g')")
    with open_duckdb() as connection:
        connection.execute(streamx("ddl", "--dialect", "DuckDB", "--lake", standalone.lake.location).stdout)
        assert as_text(connection.execute(query).fetchall()) == as_text(EXPECTED)
        standalone.lake.report("compact", "--enable")
        assert len(standalone.lake.files("table")) == 2
        assert as_text(connection.execute(query).fetchall()) == as_text(EXPECTED)
    assert "on S3" in streamx("ddl", "--dialect", "athena", "--lake", standalone.lake.location).stderr


def test_sparks_statements_name_the_shipped_setting(standalone: Pipeline) -> None:
    assert standalone.local().stop() == 0
    setting = "spark.sql.metadataCacheTTLSeconds"
    seconds = read_properties(CHECKOUT / "deploy/spark/spark-defaults.conf")[setting]
    script = streamx("ddl", "--dialect", "spark", "--lake", standalone.lake.location).stdout
    assert script.startswith(f"-- Start Spark with {setting}={seconds},")


@pytest.mark.engines
def test_hive_accepts_athenas_statement(pipeline: Pipeline, tmp_path: Path) -> None:
    """Athena cannot be run here, but its DDL is Hive's."""
    up("metastore")
    fill(pipeline)
    catalog = MetastoreCatalog(shared(Metastore))
    statements = pipeline.lake.ddl("athena", "table", "--database", catalog.database)
    HiveDriver(tmp_path / "hive", Hive3, catalog.service).run(statements)
    table = catalog.wait_for_column("table", "tags")
    assert table.location == f"{pipeline.lake.location}/table"
    assert table.properties["projection.dt.range"] == "2026-03-01,NOW+1DAYS"
    assert table.properties["projection.hour.digits"] == "2"
