"""The command: its settings, its refusals, and how its tables live beside events."""

import json
import os
import random
from datetime import UTC, datetime
from pathlib import Path

from harness import Lake, Pipeline, eventually, streamx
from harness.certificates import Authority
from harness.mysql import PASSWORD, Source
from servicelib import Mysql, free_address, up


def accounts(source: Source) -> None:
    source.run("CREATE TABLE accounts (id INT PRIMARY KEY, name TEXT, token TEXT, made DATETIME)")
    source.insert("accounts", [(1, "one", "x", "2020-01-01 10:00"), (2, "two", "y", "2021-01-01 10:00")])


def move_snapshot_back(lake: Lake, hours: int) -> None:
    """Makes a lake of one snapshot look as if that had been taken earlier."""
    (file,) = lake.files("accounts")
    for path in (lake.folder / "_streamx/log").iterdir():
        entry = json.loads(path.read_text())
        for action in entry["actions"]:
            for added in action.get("add_files", {}).get("files", []):
                added["hour"] -= hours
                then = datetime.fromtimestamp(added["hour"] * 3600, UTC)
        path.write_text(json.dumps(entry, separators=(",", ":")))
    os.renames(file, lake.folder / f"accounts/dt={then:%Y-%m-%d}/hour={then:%H}" / file.name)


def test_snapshots_are_kept_by_the_day_and_the_view_has_the_latest(source: Source) -> None:
    accounts(source)
    source.imported("Accounts")
    move_snapshot_back(source.lake, 72)
    source.run("DELETE FROM accounts WHERE id = 1")
    source.imported("accounts")
    source.imported("accounts", "--per", "HOUR")
    assert source.query("SELECT id FROM accounts_latest") == [(2,)]
    source.run("DELETE FROM accounts")
    source.imported("accounts")
    assert source.query("SELECT id FROM accounts_latest") == []
    assert source.query("SELECT count(*) FROM accounts WHERE id = 1") == [(1,)]
    source.imported("accounts", "--keep", "2d")
    assert source.query("SELECT count(*) FROM accounts WHERE id = 1") == [(0,)]


def test_a_snapshot_after_the_clock_stepped_back_is_still_the_latest(source: Source) -> None:
    accounts(source)
    source.imported("accounts")
    move_snapshot_back(source.lake, -48)
    source.run("DELETE FROM accounts WHERE id = 1")
    source.imported("accounts")
    assert source.query("SELECT id FROM accounts") == [(2,)]


def test_keep_does_not_go_by_one_clock_that_is_far_ahead(tmp_path: Path) -> None:
    options = {"init-connect": "SET timestamp = UNIX_TIMESTAMP() - 400 * 86400"}
    with (
        Mysql(tmp_path / "mysql", options) as server,
        Source(server.port(), Lake(tmp_path / "lake")) as source,
    ):
        accounts(source)
        source.imported("accounts")
        move_snapshot_back(source.lake, 72)
        assert "days apart" in source.attempt("--table", "accounts", "--keep", "2d").stderr
        assert source.query("SELECT count(*) FROM accounts") == [(4,)]


def test_one_file_imports_several_tables(source: Source, tmp_path: Path) -> None:
    accounts(source)
    source.run(
        "CREATE TABLE empty_one (id INT)",
        "CREATE TABLE notes (line TEXT)",
        "INSERT INTO notes VALUES ('a'), ('a'), (NULL)",
        "CREATE VIEW names AS SELECT name FROM accounts",
    )
    (tmp_path / "password").write_text(f"\ufeff{PASSWORD}\r\n")
    (tmp_path / "import.toml").write_text(
        f"""\ufeffpassword_file = "{tmp_path}/password"
        range_rows = 1
        [[tables]]
        name = "accounts"
        into = "customers"
        Modified = "MADE"
        columns = ["Name"]
        partition-by = "made"
        per = "Day"
        [[tables]]
        name = "missing"
        [[tables]]
        name = "{source.name}.notes"
        [[tables]]
        name = "names"
        [[tables]]
        name = "empty_one"
        """.replace("\n", "\r\n")
    )
    errors = source.refusal("--config", tmp_path / "import.toml", STREAMX_PASSWORD="")
    assert f"'{source.name}.missing' doesn't exist" in errors
    assert source.query("SELECT COLUMNS('^[^i]|^id$') FROM customers_current ORDER BY id") == [
        (1, "one", "2020-01-01", "00"),
        (2, "two", "2021-01-01", "00"),
    ]
    source.assert_equal("line", "notes", "notes_latest")
    source.assert_equal("name", "names", "names_latest")
    assert source.query("SELECT count(*) FROM empty_one") == [(0,)]
    assert not [key for key in source.lake.keys("") if b"secret" in source.lake.read(key)]


def test_what_is_missing_is_named(source: Source) -> None:
    accounts(source)
    source.run("CREATE TABLE keyless (id INT, UNIQUE (id))", "CREATE TABLE old (id INT) ENGINE = MyISAM")
    for arguments, cause in [
        ("--table keyless --append id", "no primary key"),
        ("--table accounts --append updated", 'no column "updated"'),
        ("--table accounts --columns id,nmae", 'no column "nmae"'),
        ("--table accounts --append id --partition-by name", "needs a DATE"),
        ("--table accounts --append id --modified id", "not both"),
        ("--table accounts --append id --keep 1d", "--keep is for snapshots"),
        ("--table accounts --into queries", "own tables"),
        ("--table accounts,keyless --into one", "would both be one"),
        ("--table {name='accounts',apend='id'}", "apend"),
        ("--table old", "--allow-locks"),
        (f"--table accounts --url mysql://me:{PASSWORD}@{free_address()}/db", "cannot connect"),
        (f"--table accounts --url postgres://me:{PASSWORD}@127.0.0.1/db", "mysql://"),
    ]:
        assert cause in source.refusal(*arguments.split())
    assert "Access denied" in source.refusal("--table", "accounts", STREAMX_PASSWORD="wrong secret")
    assert source.lake.report("tables")["tables"] == []
    source.imported("old", "--allow-locks")

    source.run(f"REVOKE SELECT ON {source.name}.* FROM {source.user}")
    source.run(f"GRANT SELECT (id, name) ON accounts TO {source.user}")
    assert "SELECT command denied" in source.refusal("--table", "keyless")
    assert "SELECT command denied" in source.refusal("--table", "accounts")
    done = source.attempt("--table", "accounts", "--columns", "name", STREAMX_PASSWORD="", MYSQL_PWD=PASSWORD)
    assert "accounts: 2 rows" in done.stdout, done.stderr


def test_a_table_has_one_owner(source: Source, standalone: Pipeline) -> None:
    accounts(source)
    source.run("CREATE TABLE other LIKE accounts")
    flags = ("--append", "id", "--partition-by", "made")
    source.imported("accounts", *flags)
    assert "is imported from" in source.refusal("--table", "other", "--into", "accounts", *flags)
    assert "is imported with --append" in source.refusal("--table", "accounts")
    assert '--partition-by "made"' in source.refusal("--table", "accounts", "--append", "id")

    local = standalone.local("--retention", "1d")
    local.post("accounts", {"id": 3})
    (rejected,) = source.lake.wait_for_rows("rejected", 1)
    assert "the table accounts is imported" in str(rejected)
    local.post("other", {"id": 3})
    source.lake.wait_for_rows("other", 1)
    assert "holds events" in source.refusal("--table", "other")
    local.post("stale", {}, event_time="2020-01-01T00:00:00Z")
    eventually(lambda: "retention dropped 1 rows of stale" in local.log, "retention to pass")
    source.assert_equal("id, name", "accounts", "accounts")


def test_a_drop_forgets_the_position(source: Source) -> None:
    accounts(source)
    for into in ("accounts", "accounts_2"):
        source.imported("accounts", "--append", "id", "--into", into)
    assert streamx("drop", "accounts", "--yes", "--lake", source.lake.location).returncode == 0
    assert len(source.lake.keys("_streamx/notes")) == 2
    assert source.imported("accounts", "--append", "id")["rows"] == 2
    assert source.imported("accounts", "--append", "id", "--into", "accounts_2")["rows"] == 0


def test_a_snapshot_of_many_parts_reaches_s3(source: Source) -> None:
    source.lake = Lake.on_s3(source.lake.folder, up("s3"))
    source.run("CREATE TABLE t (id INT PRIMARY KEY, content LONGBLOB)")
    content = [random.Random(n).randbytes(1 << 20) for n in range(18)]
    source.insert("t", enumerate(content))
    source.imported("t", "--batch", "4MiB")
    assert source.lake.query("t", "SELECT content FROM t ORDER BY id") == [(each,) for each in content]
    assert streamx("audit", "--lake", source.lake.location, env=source.env).returncode == 0


def test_tls_and_another_server(source: Source, tmp_path: Path) -> None:
    authority, stranger = Authority(tmp_path / "authority"), Authority(tmp_path / "stranger")
    (certificate, key), (own_certificate, own_key) = authority.issue("server"), authority.issue("client")
    options = {"ssl-ca": authority.certificate, "ssl-cert": certificate, "ssl-key": key}
    with Mysql(tmp_path / "mysql", options) as server, Source(server.port(), source.lake) as secure:
        accounts(secure)
        secure.run(f"ALTER USER {secure.user} REQUIRE SSL")
        assert "without TLS: Access denied" in secure.refusal("--table", "accounts")
        assert "certificate" in secure.refusal("--table", "accounts", "--tls", "verify")
        assert "certificate" in secure.refusal("--table", "accounts", "--tls-ca", stranger.certificate)
        secure.imported("accounts", "--tls", "unverified")
        secure.run(f"ALTER USER {secure.user} REQUIRE X509")
        assert "Access denied" in secure.refusal("--table", "accounts", "--tls-ca", authority.certificate)
        identity = ("--tls-cert", own_certificate, "--tls-key", own_key)
        for path in (authority.certificate, own_certificate, own_key):
            path.write_text(f"\ufeff{path.read_text()}\n", newline="\r\n")
        assert secure.imported("accounts", "--tls-ca", authority.certificate, *identity)["rows"] == 2

    source.run(f"CREATE DATABASE {secure.name}", f"USE {secure.name}")
    source.run(f"GRANT SELECT ON {secure.name}.* TO {source.user}")
    accounts(source)
    assert "--new-server" in source.refusal("--table", f"{secure.name}.accounts")
    source.imported(f"{secure.name}.accounts", "--new-server")
