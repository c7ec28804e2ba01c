"""The HTTP interface: batches, limits, encodings and settings."""

import gzip
import json
import random
import re
import struct
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import cramjam
import pytest
import zstandard

from harness import Agent, Pipeline, metricsd, streamx
from harness.programs import NDJSON
from harness.samples import read_events

MIB = 1 << 20
ACCEPTED = "metricsd_accepted_events_total"


def raw_snappy(plain: bytes) -> bytes:
    return bytes(cramjam.snappy.compress_raw(plain))


def xerial_snappy(plain: bytes) -> bytes:
    blocks = (raw_snappy(plain[start : start + 32768]) for start in range(0, len(plain), 32768))
    return b"\x82SNAPPY\0\0\0\0\1\0\0\0\1" + b"".join(
        struct.pack(">I", len(block)) + block for block in blocks
    )


ENCODINGS: list[tuple[str, Callable[[bytes], bytes]]] = [
    ("GZip", lambda plain: gzip.compress(plain[:9], 1) + gzip.compress(plain[9:], 1)),
    ("zstd", zstandard.compress),
    ("snappy", raw_snappy),
    ("snappy", xerial_snappy),
    ("x-snappy-framed", lambda plain: bytes(cramjam.snappy.compress(plain))),
]


@pytest.fixture
def agent(standalone: Pipeline) -> Agent:
    return standalone.agent()


def test_only_ndjson_is_split_into_lines(standalone: Pipeline) -> None:
    local = standalone.local()
    body = b'\xef\xbb\xbf{"n":1}\r\n\r\n{"n":2}\nnot json\n'
    lines = local.post("lines", body, {"Content-Type": "Application/X-NDJSON; charset=utf-8"}).ids
    assert len(local.post("whole", body).ids) == 1
    assert local.post("lines", b"\n", NDJSON).json == {"accepted": 0, "first_id": None}
    assert local.stop() == 0
    rows = standalone.lake.query("lines", "SELECT event_id, n, payload FROM t ORDER BY n")
    assert rows == [(lines[0], 1, None), (lines[1], 2, None), (lines[2], None, "not json")]
    assert standalone.lake.query("whole", "SELECT payload FROM t") == [(body.decode(),)]


def test_lines_are_accepted_all_or_none(pipeline: Pipeline) -> None:
    pipeline.topic.create(settings={"max.message.bytes": "100000"})
    agent = pipeline.agent()
    agent.wait_until_shipped()
    reply = agent.post_lines("task", [{"n": 1}, random.randbytes(200_000).hex().encode(), {"n": 2}])
    assert (reply.status, "max.message.bytes" in reply.json["error"]) == (413, True)
    assert agent.metric(ACCEPTED) == 0


def test_bad_types_paths_and_methods_are_refused_by_name(agent: Agent) -> None:
    for name, cause in [
        ("..%2Fx", "must start with a letter"),
        ("1st", "must start with a letter"),
        ("a" * 129, "longer than 128"),
        ("Rejected", "own tables"),
        ("%FF", "not UTF-8"),
    ]:
        reply = agent.post(name, {})
        assert (reply.status, cause in reply.json["error"]) == (400, True), name
    assert agent.post("a" * 128, {}).status == 200
    assert agent.request("GET", "/event/task").status == 405
    assert agent.request("POST", "/events").status == 404


def test_each_dimension_limit_holds_exactly(agent: Agent) -> None:
    for over, status in [(0, 200), (1, 400)]:
        for query in (
            "&".join(f"d{n}=x" for n in range(64 + over)),
            "n" * (128 + over) + "=x",
            "n=" + "%C3%A9" * 512 + "x" * over,
        ):
            assert agent.request("POST", f"/event/task?{query}", b"{}").status == status
    assert "two values" in agent.request("POST", "/event/task?Team=a&team=b", b"{}").json["error"]


def test_the_body_limit_holds_exactly_with_or_without_a_length(agent: Agent) -> None:
    for over, status in [(0, 200), (1, 413)]:
        pieces = [bytes(MIB)] * 64 + [b"x"] * over
        for body in (b"".join(pieces), iter(pieces)):
            assert agent.request("POST", "/event/blob", body).status == status
        packed = zstandard.compress(b"".join(pieces))
        assert agent.post("blob", packed, {"Content-Encoding": "zstd"}).status == status


def test_a_huge_head_is_refused(agent: Agent) -> None:
    assert agent.post("task", {}, a="x" * 70_000).status == 414
    assert agent.post("task", {}, {"Cookie": "x" * 100_000}).status == 200
    with suppress(ConnectionError):
        assert agent.post("task", {}, {"Cookie": "x" * 300_000}).status == 431
    assert agent.metric(ACCEPTED) == 1


def test_a_full_spool_asks_for_a_retry(standalone: Pipeline) -> None:
    agent = standalone.agent("--spool-limit", "32KiB")
    first, second = (agent.post("task", b"x" * 20_000) for _ in range(2))
    assert (first.status, second.status, second.headers["Retry-After"]) == (200, 503, "1")
    assert "--spool-limit" in second.json["error"]
    assert agent.request("GET", "/readyz").status == 503


def test_listeners_default_to_loopback() -> None:
    helps = (
        metricsd("run", "--help").stdout + streamx("local", "--help").stdout + streamx("run", "--help").stdout
    )
    defaults = re.findall(r"\[default:\s+(\S+):74\d\d", helps)
    assert len(defaults) >= 3
    assert set(defaults) == {"127.0.0.1"}


def test_a_misspelt_setting_is_named(tmp_path: Path) -> None:
    (config := tmp_path / "metricsd.toml").write_text('spool_limt = "1GiB"')
    run = ["run", "--brokers", "127.0.0.1:1", "--listen", "127.0.0.1:0", "--spool", str(tmp_path)]
    for done, meant in [
        (metricsd(*run, "--config", config), "spool_limit"),
        (metricsd(*run, env={"METRICSD_SPOOL_LIMT": "1GiB"}), "METRICSD_SPOOL_LIMIT"),
        (metricsd(*run, "--spool-limt", "1GiB"), "--spool-limit"),
    ]:
        assert (done.returncode, "limt" in done.stderr.lower(), meant in done.stderr) == (2, True, True)


def test_every_encoding_gives_the_same_rows(standalone: Pipeline) -> None:
    local = standalone.local()
    plain = b"\n".join(json.dumps({"n": n, "pad": "x" * 3000}).encode() for n in range(1000))
    for name, encode in [*ENCODINGS, ("identity", bytes)]:
        assert len(local.post("task", encode(plain), NDJSON | {"Content-Encoding": name}).ids) == 1000
    assert local.stop() == 0
    sql = "SELECT count(*), sum(n), sum(length(pad)) FROM t"
    assert standalone.lake.query("task", sql) == [(6000, 6 * 499_500, 6000 * 3000)]


def test_unknown_and_damaged_encodings_are_refused(agent: Agent) -> None:
    for name in ("br", "gzip, gzip"):
        reply = agent.post("task", gzip.compress(b"{}"), {"Content-Encoding": name})
        assert (reply.status, name in reply.json["error"]) == (415, True)
    for name, encode in ENCODINGS:
        for body in (encode(b"some text " * 100)[:-3], b'{"plain": true}'):
            reply = agent.post("task", body, {"Content-Encoding": name})
            assert (reply.status, "cannot decompress" in reply.json["error"]) == (400, True), name
    assert agent.metric(ACCEPTED) == 0


def test_gibibyte_bombs_are_refused_in_little_memory(agent: Agent) -> None:
    zeros = bytes(16 * MIB)
    deflater = zlib.compressobj(wbits=31)
    start = deflater.compress(zeros) + deflater.flush(zlib.Z_FULL_FLUSH)
    more = deflater.compress(zeros) + deflater.flush(zlib.Z_FULL_FLUSH)
    widest = zstandard.ZstdCompressionParameters(window_log=27)
    compressor = zstandard.ZstdCompressor(compression_params=widest).compressobj()
    bombs = [
        ("gzip", start + more * 63),
        ("zstd", b"".join(compressor.compress(zeros) for _ in range(64)) + compressor.flush()),
        # A gibibyte's length, a zero, and copies of it.
        ("snappy", b"\x81\x80\x80\x80\x04\0\0" + b"\xfe\x01\0" * (16 * MIB)),
        ("snappy", bytes(cramjam.snappy.compress(zeros)) * 64),
    ]

    def post(bomb: tuple[str, bytes]) -> int:
        return agent.post("blob", bomb[1], {"Content-Encoding": bomb[0]}).status

    assert list(map(post, bombs)) == [413] * 4
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(post, bombs * 2)) <= {413, 503}
    print(f"peak memory: {agent.peak_memory_mib():.0f} MiB")
    assert agent.peak_memory_mib() < 256
    assert agent.post("task", {}).status == 200


def lands_whole_through_a_default_topic(pipeline: Pipeline, text: str) -> None:
    pipeline.topic.create()
    assert int(pipeline.topic.setting("max.message.bytes")) == 1_048_588
    agent = pipeline.agent()
    pipeline.worker()
    agent.wait_until_shipped()
    assert len(text) >= 13_000_000
    event = {"endTime": "2026-03-01T10:00:00Z", "metadata": {"queryId": "q", "payload": text}}
    (event_id,) = agent.post("trino", event).ids
    pipeline.lake.wait_for_ids("trino_query_completed", [event_id])
    assert pipeline.lake.query("trino_query_completed", "SELECT metadata_payload FROM t") == [(text,)]
    print(f"{len(text)} characters in a record of {max(map(len, pipeline.topic.values()))} bytes")


def test_a_13_mb_event_lands_whole_through_a_default_topic(pipeline: Pipeline) -> None:
    chance = random.Random(1)
    fragments = [json.dumps({f"operator{n}": chance.random() for n in range(300)}) for _ in range(100)]
    lands_whole_through_a_default_topic(pipeline, "".join(chance.choices(fragments, k=1300)))


@pytest.mark.real_data
def test_13_mb_of_real_trino_text_lands_whole_through_a_default_topic(pipeline: Pipeline, data: Path) -> None:
    lines = read_events(data / "captured/trino-completed.ndjson.zst")
    text = "".join(json.loads(line)["metadata"].get("payload", "") for line in lines)
    lands_whole_through_a_default_topic(pipeline, text[:13_000_000])
