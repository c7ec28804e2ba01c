"""Three brokers, three agents and three compacting workers, while they and the store fail at random."""

import http.client
import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from botocore.exceptions import BotoCoreError, ClientError

from harness import Agent, Lake, Pipeline, Program, Topic, eventually
from servicelib import Kafka, Minio

EVENTS = 10_000_000
FAULTS = 200
BATCH = 2000
# Half the batches are for one of these hours, which are long over, and so are merged again and again.
PAST_HOURS = [f"2026-03-01T{hour:02}" for hour in range(6)]
WORKER_FLAGS = ("--kafka", "session.timeout.ms=6000", "--grace", "5s")


@pytest.fixture
def brokers(tmp_path: Path) -> Iterator[list[Kafka]]:
    nodes = [Kafka(tmp_path / f"kafka-{number}") for number in range(3)]
    voters = ",".join(f"{number}@{node.address('controller')}" for number, node in enumerate(nodes))
    with ExitStack() as running:
        for number, node in enumerate(nodes):
            node.properties = {
                "node.id": str(number),
                "controller.quorum.voters": voters,
                "offsets.topic.replication.factor": "3",
            }
            running.callback(node.remove)
            node.start(wait=False)
        for node in nodes:
            node.start()
        yield nodes


def post(agent: Agent, first: int, acknowledged: list[tuple[str, int]], done: threading.Event) -> None:
    """Each event has a number of its own. Notes the first id and number of each acknowledged batch."""
    chance = random.Random(first)
    while not done.wait(0.2):
        first += BATCH
        late: dict[str, Any] = chance.choice([{}, {"event_time": chance.choice(PAST_HOURS)}])
        try:
            reply = agent.post_lines(
                "soak", (b'{"n_id":%d,"state":"ok"}' % n for n in range(first, first + BATCH)), **late
            )
        except (OSError, http.client.HTTPException):
            continue
        if reply.status == 200:
            acknowledged.append((reply.json["first_id"], first))


def poll(lake: Lake, done: threading.Event) -> int:
    """Reads the whole table again and again, as a user might, and returns how often it could."""
    reads = 0
    while not done.wait(20):
        try:
            counts = lake.query("soak", "SELECT count(*), count(DISTINCT n_id) FROM t")
        except (BotoCoreError, ClientError):
            # Only a store that is down excuses the reader; a partial file does not.
            continue
        assert all(rows == distinct for rows, distinct in counts)
        reads += 1
    return reads


def inject(chance: random.Random, programs: list[Program], brokers: list[Kafka], store: Minio) -> str:
    kind = chance.choices(["kill", "freeze", "broker", "store"], [45, 45, 4, 6])[0]
    program = chance.choice(programs)
    if kind == "kill":
        program.kill()
        program.start()
    elif kind == "freeze":
        program.send(signal.SIGSTOP)
        # Some outlast the group's session, so that the worker comes back as a zombie.
        time.sleep(chance.choices([0.5, 8], [9, 1])[0])
        program.send(signal.SIGCONT)
    else:
        service = chance.choice(brokers) if kind == "broker" else store
        service.stop(kill=True)
        time.sleep(1)
        service.start()
    return kind if kind in ("broker", "store") else f"{kind} {type(program).__name__.lower()}"


@pytest.mark.soak
@pytest.mark.timeout(3600)
def test_nothing_is_lost_or_repeated(tmp_path: Path, brokers: list[Kafka]) -> None:
    topic = Topic(",".join(node.address() for node in brokers))
    with (
        Minio(tmp_path / "s3") as store,
        Pipeline(tmp_path, topic, Lake.on_s3(tmp_path / "lake", store.exports)) as pipeline,
    ):
        lake = pipeline.lake
        agents = [pipeline.agent("--dimension", f"agent_host=master-{number}") for number in range(3)]
        workers = [pipeline.worker(*WORKER_FLAGS, flush="1s") for _ in range(3)]
        acknowledged: list[tuple[str, int]] = []
        chance, faults, done = random.Random(1), Counter[str](), threading.Event()
        with ThreadPoolExecutor(4) as threads:
            posting = [
                threads.submit(post, agent, 10**12 * n, acknowledged, done) for n, agent in enumerate(agents)
            ]
            polling = threads.submit(poll, lake, done)
            try:
                while not polling.done() and (faults.total() < FAULTS or len(acknowledged) * BATCH < EVENTS):
                    faults[inject(chance, [*agents, *workers], brokers, store)] += 1
                    time.sleep(chance.uniform(0, 1.5))
            finally:
                done.set()
        assert all(each.result() is None for each in posting)
        during = lake.count("soak")

        for agent in agents:
            agent.wait_until_shipped()
            assert agent.stop() == 0

        def is_complete() -> bool:
            return [agent["verdict"] for agent in lake.report("audit", "--quick")["agents"]] == [
                "complete"
            ] * 3

        eventually(is_complete, "the audit to find every agent complete", 600)
        assert all(worker.stop() == 0 for worker in workers)
        live = set(lake.files("soak"))
        replaced = set(lake.folder.glob("soak/*/*/*.parquet")) - live
        batches = ", ".join(
            f"('{first_id.split('-')[0]}', {first_id.split('-')[1]}, {n})" for first_id, n in acknowledged
        )
        ((rows, distinct, found),) = lake.query(
            "soak",
            f"""SELECT count(*), count(DISTINCT n_id), count(stream) FROM t
                LEFT JOIN (VALUES {batches}) acknowledged(stream, number, n)
                ON n = n_id // {BATCH} * {BATCH} AND event_id = stream || '-' || (number + n_id - n)""",
        )
        print(f"{len(acknowledged) * BATCH} acknowledged, {found} of them found")
        print(f"{rows} rows, {rows - distinct} twice; {polling.result()} reads of up to {during} meanwhile")
        print(f"{faults.total()} faults: {dict(faults)}")
        print(f"{len(replaced)} files that were read were later replaced")
        assert (found, rows) == (len(acknowledged) * BATCH, distinct)
        assert polling.result() > 0
        assert replaced
        assert lake.report("audit")["ok"]
