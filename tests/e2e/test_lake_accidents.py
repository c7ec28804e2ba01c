"""What can befall a lake under its running programs: an earlier copy comes back, or a clock jumps."""

import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from harness import Lake, Pipeline, Program, eventually
from harness.clock import clock_ahead


@contextmanager
def frozen(*programs: Program) -> Iterator[None]:
    for program in programs:
        program.send(signal.SIGSTOP)
    try:
        yield
    finally:
        for program in programs:
            program.send(signal.SIGCONT)


def assert_ends_and_says_why(program: Program) -> None:
    eventually(lambda: not program.running, f"{program.folder.name} to end")
    assert program.process
    assert program.process.returncode == 1
    assert "restored" in program.log.splitlines()[-1]


def test_a_lake_that_is_restored_under_a_worker_gets_each_event_once(pipeline: Pipeline) -> None:
    lake = pipeline.lake = Lake(pipeline.folder / "lake")
    agent = pipeline.agent()
    worker = pipeline.worker()
    ids = agent.post_lines("t", [{}] * 1000).ids
    lake.wait_for_ids("t", ids)
    with frozen(worker):
        backup = shutil.copytree(lake.folder, pipeline.folder / "backup")
    ids += agent.post_lines("t", [{}] * 100).ids
    lake.wait_for_ids("t", ids)

    with frozen(worker):
        shutil.rmtree(lake.folder)
        shutil.copytree(backup, lake.folder)
        ids += agent.post_lines("t", [{}] * 100).ids
        agent.wait_until_shipped()
    assert_ends_and_says_why(worker)

    worker.start()
    assert lake.wait_for_ids("t", ids) == set(ids)
    assert worker.stop() == 0
    assert lake.count("t") == lake.report("tables", "t")["rows"] == 1200
    assert lake.report("audit")["ok"]


@pytest.mark.parametrize("accident", ["restored", "deleted"])
def test_local_and_serve_end_when_their_lake_is_gone(standalone: Pipeline, accident: str) -> None:
    lake = standalone.lake
    assert standalone.local().stop() == 0
    backup = shutil.copytree(lake.folder, standalone.folder / "backup")
    local = standalone.local()
    lake.wait_for_ids("t", local.post("t", {}).ids)
    programs = [local, standalone.serve(), standalone.serve("--read-only")]

    with frozen(*programs):
        shutil.rmtree(lake.folder)
        if accident == "restored":
            shutil.copytree(backup, lake.folder)
    for program in programs:
        assert_ends_and_says_why(program)
    assert lake.files("t") == []


def test_a_clock_that_jumps_ahead_does_not_empty_the_lake(standalone: Pipeline) -> None:
    lake = standalone.lake
    now = datetime.now(UTC)
    first = standalone.local()
    recent = first.post("t", {}, event_time=(now - timedelta(days=2)).isoformat()).ids
    first.post("t", {}, event_time=(now - timedelta(days=40)).isoformat())
    assert first.stop() == 0

    # The second start finds a log whose last entries have the wrong time too.
    for _ in range(2):
        ahead = standalone.local("--retention", "30d", env=clock_ahead(400))
        lake.wait_for_ids("u", ahead.post("u", {}).ids)
        eventually(lambda: lake.count("t") < 2, "retention")
        assert ahead.stop() == 0
        assert lake.ids("t") == set(recent)
        assert "clock" in ahead.log
    assert all(row["received_time"] > now + timedelta(days=399) for row in lake.rows("u"))
