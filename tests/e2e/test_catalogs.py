"""Registration in Hive's metastore and in Glue."""

import http.client
import json
import signal
import socket
from pathlib import Path

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import Lake, Pipeline, eventually, streamx
from harness.catalogs import Catalog, GlueCatalog, MetastoreCatalog
from harness.small_files import local_without_compaction
from servicelib import Glue, Metastore, Minio, aws, free_address, shared, up

TEN, ELEVEN, NOON = "2026-03-01T10", "2026-03-01T11", "2026-03-01T12"


def timestamp_form(lake: Lake) -> str:
    first = json.loads(lake.read(f"_streamx/log/{0:020}.json"))
    return str(first["actions"][0]["create_lake"]["timestamps"])


def test_tables_columns_and_hours_follow_commits(pipeline: Pipeline, catalog: Catalog) -> None:
    local, lake = local_without_compaction(pipeline, *catalog.flags), pipeline.lake
    word = "é" * 29
    local.post("task", {"Task ID": 1, word: {word: {word: {word: {word: True}}}}}, event_time=TEN)
    catalog.wait_for_hours("task", TEN)
    table = catalog.wait_for_column("task", "task_id")
    assert table.location.replace("s3a:", "s3:") == f"{lake.location}/task"
    assert table.properties["EXTERNAL"] == "TRUE"
    assert table.columns["task_id"] == ("bigint", "Task ID")
    assert ("boolean", f"{word}." * 4 + "é" * 8 + "...") in table.columns.values()

    catalog.customise("task")
    local.post("task", {"Task ID": 2, "Stage ID": 3, "tags": [1]}, event_time=ELEVEN)
    catalog.wait_for_hours("task", TEN, ELEVEN)
    table = catalog.wait_for_column("task", "tags")
    in_lake = [column["name"] for column in lake.report("tables", "task")["columns"]]
    assert list(table.columns) == [*in_lake, "note"]
    assert (table.owner, table.properties["team"]) == ("analytics", "bi")
    assert (table.columns["event_id"][1], table.columns["note"][1]) == ("our key", "by hand")
    old = catalog.partitions("task")[TEN]
    assert old.location == f"{table.location}/dt=2026-03-01/hour=10"
    assert list(old.columns)[: len(in_lake)] == in_lake
    assert old.properties["checked"] == "yes"

    assert all(key.endswith((".parquet", "/_SUCCESS")) for key in lake.keys("task"))
    needs_int96 = isinstance(catalog, MetastoreCatalog) and catalog.service.name != "metastore4"
    assert timestamp_form(lake) == ("int96" if needs_int96 else "int64")
    eventually(lambda: local.metric("streamx_catalog_backlog") == 0, "an empty backlog")
    assert "WARN" not in local.log


def test_an_older_lake_is_registered_whole_and_mended(pipeline: Pipeline, catalog: Catalog) -> None:
    hours = [f"2026-03-{day:02}T{hour:02}" for day in (1, 2, 3) for hour in range(0, 24, 2)]
    before = pipeline.local()
    for hour in hours:
        before.post("task", {"n": 1}, event_time=hour)
    assert before.stop() == 0

    local = pipeline.local(*catalog.flags)
    catalog.wait_for_hours("task", *hours)
    is_old_hive = isinstance(catalog, MetastoreCatalog) and catalog.service.name != "metastore4"
    assert ("Hive before 4 cannot read" in local.log) == is_old_hive

    catalog.drop_table("task")
    local.post("task", {"n": 2}, event_time=ELEVEN)
    catalog.wait_for_hours("task", *hours, ELEVEN)


def test_a_table_that_points_elsewhere_is_left_alone(pipeline: Pipeline, catalog: Catalog) -> None:
    other = local_without_compaction(pipeline, *catalog.flags)
    other.post("task", {"theirs": 1}, event_time=TEN)
    catalog.wait_for_hours("task", TEN)
    other.stop()
    theirs = catalog.table("task"), catalog.partitions("task")

    pipeline.lake = Lake.on_s3(pipeline.folder / "second", pipeline.lake.env)
    local = pipeline.local(*catalog.flags)
    for table in ("task", "work"):
        local.post(table, {"ours": 1}, event_time=ELEVEN)
    catalog.wait_for_hours("work", ELEVEN)
    eventually(lambda: "registration of task" in local.log, "a warning")
    assert "so it is left alone" in local.log
    eventually(lambda: local.metric("streamx_catalog_refused_tables") >= 1, "the refusal to be counted")
    assert pipeline.lake.report("drop", "task", "--yes", *catalog.flags)["waiting_for"] == []
    assert (catalog.table("task"), catalog.partitions("task")) == theirs

    catalog.drop_table("task")
    local.post("task", {"ours": 2}, event_time=NOON)
    catalog.wait_for_hours("task", NOON)


def test_a_metastore_down_across_the_hour_delays_only_registration(
    pipeline: Pipeline, tmp_path: Path
) -> None:
    up("glue")
    lake, glue = pipeline.lake, GlueCatalog(shared(Glue))
    with Metastore(tmp_path / "metastore", shared(Minio)) as metastore:
        catalog = MetastoreCatalog(metastore)
        glue.database = catalog.database
        dead_replica = ["--metastore", f"thrift://{free_address()}"]
        workers = [pipeline.worker(*dead_replica, *catalog.flags, "--glue", env=glue.env) for _ in range(2)]
        agent = pipeline.agent()
        agent.post("task", {"a": 1}, event_time=TEN)
        catalog.wait_for_hours("task", TEN)

        metastore.stop()
        agent.post("task", {"a": 2, "b": 2}, event_time=ELEVEN)
        agent.post("work", {"c": 3}, event_time=NOON)
        lake.wait_for_rows("task", 2)
        glue.wait_for_hours("task", TEN, ELEVEN)
        glue.wait_for_hours("work", NOON)
        for worker in workers:
            eventually(lambda: "cannot reach thrift://" in worker.log, "a warning")
            eventually(lambda: worker.metric("streamx_catalog_backlog") >= 2, "a backlog")
            assert worker.request("GET", "/readyz").status == 200
            worker.send(signal.SIGSTOP)

        # Both wake to the same work, with their pauses over.
        metastore.start()
        for worker in workers:
            worker.send(signal.SIGCONT)
        catalog.wait_for_hours("task", TEN, ELEVEN)
        catalog.wait_for_hours("work", NOON)
        for worker in workers:
            eventually(lambda: worker.metric("streamx_catalog_backlog") == 0, "an empty backlog")
        assert all("b" in partition.columns for partition in catalog.partitions("task").values())


def test_a_lake_created_while_the_metastore_hangs_suits_every_hive(standalone: Pipeline) -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        local = standalone.local("--metastore", f"thrift://127.0.0.1:{silent.getsockname()[1]}")
        local.post("task", {"n": 1})
        standalone.lake.wait_for_rows("task", 1)
        assert timestamp_form(standalone.lake) == "int96"
        assert "version is unknown" in local.log
        assert local.stop() == 0


def test_requests_to_glue_are_signed_as_botocore_signs_them(standalone: Pipeline) -> None:
    """moto checks no signatures."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        token = {"AWS_SESSION_TOKEN": "session-secret", "AWS_ENDPOINT_URL_GLUE": url}
        local = standalone.local("--glue", env=aws.ACCOUNT | token)
        with server.accept()[0] as connection, connection.makefile("rb") as stream:
            assert stream.readline() == b"POST / HTTP/1.1\r\n"
            headers = dict(http.client.parse_headers(stream).items())
            body = stream.read(int(headers.pop("content-length")))
            error = json.dumps({"__type": "InvalidSignatureException", "message": f"No.\n{headers}"}).encode()
            connection.sendall(b"HTTP/1.1 400 \r\ncontent-length: %d\r\n\r\n%s" % (len(error), error))
        eventually(lambda: "InvalidSignatureException" in local.log, "a warning")
    assert "session-secret" not in local.log
    assert (headers["x-amz-target"], headers["x-amz-security-token"]) == (
        "AWSGlue.GetDatabase",
        "session-secret",
    )

    signed = headers.pop("authorization")
    request = AWSRequest("POST", url, headers, body)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(aws.ACCESS_KEY, aws.SECRET_KEY), "glue", aws.REGION)
    to_sign = signer.string_to_sign(request, signer.canonical_request(request))
    assert signed.endswith(f"Signature={signer.signature(to_sign, request)}")


def test_a_stopping_worker_registers_its_last_flush(standalone: Pipeline) -> None:
    up("glue")
    catalog = GlueCatalog(shared(Glue))
    local = standalone.local(*catalog.flags, flush="1h", env=catalog.env)
    local.post("task", {"n": 1}, event_time=TEN)
    assert local.stop() == 0
    assert list(catalog.partitions("task")) == [TEN]


@pytest.mark.parametrize(
    ("flag", "value", "named"),
    [
        ("--metastore", "http://127.0.0.1:9083", "thrift://HOST:PORT"),
        ("--database", "a`; drop", "letters, digits"),
        ("--retention", "6M", "6months"),
    ],
)
def test_bad_settings_are_named(tmp_path: Path, flag: str, value: str, named: str) -> None:
    done = streamx("local", "--lake", tmp_path / "lake", flag, value)
    assert done.returncode == 2
    assert named in done.stderr
