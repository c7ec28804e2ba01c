"""A seeded property: whatever the payload, each of its leaf values is somewhere in its row."""

import base64
import json
import random
import re
import struct
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgpack
import pytest

from harness import Pipeline

# Few enough that fields meet again with other types, and that names collide once folded.
KEYS = [
    "a",
    "A",
    "b",
    "a_b",
    "a b",
    "id",
    "userId",
    "x.y",
    "",
    "1",
    "dt",
    "extra",
    "select",
    "größe",
    "名",
    '"',
    "\n",
    "$dimensions",
]
Path = tuple[str | int, ...]


def arbitrary(chance: random.Random, packed: bool, depth: int) -> Any:
    kind = chance.randrange(10 if depth else 7)
    if kind == 7:
        return [arbitrary(chance, packed, depth - 1) for _ in range(chance.randrange(3))]
    if kind > 7:
        return {chance.choice(KEYS): arbitrary(chance, packed, depth - 1) for _ in range(chance.randrange(5))}
    bits = struct.unpack("d", chance.randbytes(8))[0]
    digits = Decimal(f"{chance.randrange(10 ** chance.randrange(1, 30))}e{chance.randrange(-40, 20)}")
    return [
        chance.choice([None, True, False, 0, 2**53, 2**53 + 1, -(2**63), 2**63, 2**64 - 1]),
        chance.getrandbits(chance.randrange(1, 64)) * chance.choice([1, -1]),
        bits if bits - bits == 0 else 0.5,
        round(chance.uniform(-9, 9), chance.randrange(18)),
        "".join(chance.choices('ab "\\/\n\0é名😀\u2028', k=chance.randrange(20))),
        chance.choice(["1", "-2.50", "1e3", " 7 ", "NaN", "true", "{}", "2027-01-02"]),
        chance.randbytes(chance.randrange(5)) if packed else digits,
    ][kind]


def as_json(value: Any, escape: bool) -> str:
    """The standard encoder cannot write a Decimal's digits."""
    text = json.dumps(value, ensure_ascii=escape, default=lambda number: f"<{number}>")
    return re.sub(r'"<([-+.\dE]+)>"', r"\1", text)


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Numbers are compared by their digits, and are never equal to a boolean or a string."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    elif isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        yield path, ("number", Decimal(str(value)))
    elif isinstance(value, bytes):
        yield path, base64.b64encode(value).decode()
    elif value is not None:
        yield path, value


def recovered(row: dict[str, Any], columns: list[dict[str, Any]]) -> Iterator[tuple[Path, Any]]:
    for column in columns:
        value, path = row[column["name"]], column.get("path", [] if column["name"] == "extra" else None)
        if value is None or path is None:
            continue
        yield from leaves(
            json.loads(value, parse_float=Decimal) if column["type"] == "json" else value, tuple(path)
        )
        if column["type"] == "string" and re.fullmatch(r"-?\d+(\.\d+)?([eE][-+]?\d+)?", value):
            yield from leaves(Decimal(value), tuple(path))


@pytest.mark.parametrize("packed", [False, True], ids=["json", "msgpack"])
def test_every_leaf_value_is_in_its_row(standalone: Pipeline, packed: bool) -> None:
    local, checked = standalone.local(), 0
    for seed in range(8):
        chance, table = random.Random(seed), f"seed_{seed}"
        keys = KEYS[: 3 + 2 * seed]
        payloads = [
            {key: arbitrary(chance, packed, 4) for key in chance.sample(keys, 3)}
            for _ in range(100 * (seed + 1))
        ]
        if packed:
            ids = [
                local.post(table, msgpack.packb(p), {"Content-Type": "application/msgpack"}).ids[0]
                for p in payloads
            ]
        else:
            ids = local.post_lines(table, (as_json(p, chance.random() < 0.5).encode() for p in payloads)).ids
        standalone.lake.wait_for_ids(table, ids)
        rows = {row["event_id"]: row for row in standalone.lake.rows(table)}
        columns = standalone.lake.report("tables", table)["columns"]
        assert all(re.fullmatch("[a-z][a-z0-9_]*", column["name"]) for column in columns)
        for event_id, payload in zip(ids, payloads, strict=True):
            expected = set(leaves(payload))
            assert expected - set(recovered(rows[event_id], columns)) == set(), f"seed {seed}: {payload}"
            checked += len(expected)
    assert checked > 10_000
