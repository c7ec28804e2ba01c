"""Fills a lake with the files that a flush each minute leaves."""

import contextlib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from random import Random

from harness import Lake, Pipeline
from harness.programs import streamx
from servicelib.support import run
from servicelib.workspace import BINARIES

from ..pipeline.events import Events
from ..wrk import DIMENSIONS

_MINUTE_MS = 60_000
_FIRST_MS = int(datetime(2026, 1, 5, tzinfo=UTC).timestamp()) * 1000
_TIME = re.compile(rb'\d+|"[^"]+"')


@dataclass(frozen=True)
class Load:
    kind: str
    table: str
    time_field: bytes
    # Each makes an hour of about 55 MB.
    events_a_minute: int


LOADS = [
    Load("small", "small", b'"start_ms":', 40_000),
    Load("spark", "spark_task_end", b'"Finish Time":', 9000),
    Load("trino", "trino_query_completed", b'"endTime":', 32),
]


def _timed(event: bytes, field: bytes, time_ms: int) -> bytes:
    old = _TIME.match(event, event.rindex(field) + len(field))
    assert old, "an event has no time"
    text = datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="milliseconds")
    new = str(time_ms) if old[0].isdigit() else f'"{text.removesuffix("+00:00")}Z"'
    return event[: old.start()] + new.encode() + event[old.end() :]


def _times(minute: int, count: int, hours: int, late_ms: int, chance: Random) -> Iterator[int]:
    """Of the events that arrive in that minute of each hour, and are up to `late_ms` late."""
    for hour in range(hours):
        for number in range(count):
            arrived = minute * _MINUTE_MS + number * _MINUTE_MS // count
            yield _FIRST_MS + hour * 60 * _MINUTE_MS + arrived - chance.randint(0, min(late_ms, arrived))


def fill(folder: Path, lake: Lake, data: Path, load: Load, hours: int, late_ms: int) -> int:
    """Leaves compaction off, and returns the count of rows. A flush holds one minute of every hour."""
    declarations = folder / "declarations"
    declarations.mkdir(parents=True)
    (declarations / "small.toml").write_text('time = ["start_ms"]\n')
    rows = 60 * hours * load.events_a_minute
    events = Events(data, load.kind).first(rows)
    chance = Random(1)
    # Spark's events must have an application, and task ends name none.
    dimensions = DIMENSIONS | ({"app_id": "application_1_0001"} if load.kind == "spark" else {})
    flags = [f"--dimension={name}={value}" for name, value in dimensions.items()]
    batch = folder / "minute.ndjson"
    with contextlib.redirect_stdout(io.StringIO()), Pipeline.standalone(folder, lake) as pipeline:
        local = pipeline.local("--declarations", declarations, flush="1h")
        streamx("compact", "--disable", "--lake", lake.location, env=lake.env).check_returncode()
        for minute in range(60):
            times = _times(minute, load.events_a_minute, hours, late_ms, chance)
            batch.write_bytes(b"\n".join(_timed(next(events), load.time_field, time) for time in times))
            run([BINARIES / "metricsd", "send", load.kind, batch, "--to", f"http://{local.address}", *flags])
            assert local.stop() == 0, local.log
            local.start()
    return rows
