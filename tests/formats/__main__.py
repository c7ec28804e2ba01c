"""Makes the parts given of a set, in the folder given. It appears only once it is whole."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from harness import Lake, Pipeline, Topic
from servicelib import Glue, Kafka, Mysql

from . import expected, records, sets_with
from .events import make_records, make_spool
from .lake import make_lake


def main(destination: Path, parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as temporary, Kafka(Path(temporary, "kafka")) as kafka:
        made = Path(temporary, destination.name)
        held = {}

        def pipeline(part: str) -> Pipeline:
            topic = Topic(kafka.exports["KAFKA_BROKERS"], f"formats.{destination.name}.{part}")
            return Pipeline(Path(temporary, part), topic, Lake(made / "lake"))

        def note(part: str, content: object) -> None:
            held[part] = content
            (made / "expected.json").write_text(json.dumps(held, indent=1) + "\n")

        for part, make in {"spool": make_spool, "records": make_records}.items():
            if part in parts:
                with pipeline(part) as programs:
                    note(part, make(programs, made / part))
        if "lake" in parts:
            sent = made if "records" in parts else sets_with("records")[-1]
            with (
                Mysql(Path(temporary, "mysql")) as mysql,
                Glue(Path(temporary, "glue")) as glue,
                pipeline("lake") as programs,
            ):
                programs.topic.create(partitions=1).produce(records(sent))
                lake = make_lake(programs, mysql.port(), glue, expected(sent, "records"))
                note("lake", lake | {"records": sent.name})

        for path in filter(Path.is_file, made.rglob("*")):
            assert temporary.encode() not in path.read_bytes(), f"{path} names a folder of this machine"
        shutil.copytree(made, destination)


main(Path(sys.argv[1]), sys.argv[2:])
