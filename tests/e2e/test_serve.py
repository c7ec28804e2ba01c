"""`streamx serve`, and the same listener under `streamx local`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness import Pipeline, eventually, streamx
from harness.catalogs import Catalog
from harness.fleet import spot_nodes
from harness.proxy import Fault, Request, StoreProxy
from harness.query_events import trino_ended

TEN = 1_772_359_200


def store_a_query(pipeline: Pipeline) -> None:
    """The only flush is the last, which comes after `local` has stopped its own update."""
    local = pipeline.local(flush="1h")
    local.post("trino", trino_ended("SELECT 1", TEN + 60))
    assert local.stop() == 0
    assert pipeline.lake.count("queries") == 0


def test_serve_follows_a_lake_that_another_process_writes(standalone: Pipeline) -> None:
    local = standalone.local()
    server = standalone.serve("--read-only")
    local.post_lines("deploys", [{"n": 1}, {"n": 2}])

    def rows() -> dict[str, int]:
        return {t["name"]: t["rows"] for t in server.request("GET", "/api/pipeline").json["tables"]}

    eventually(lambda: rows().get("deploys") == 2, "the table")
    assert [a["verdict"] for a in server.request("GET", "/api/pipeline").json["agents"]] == ["running"]
    assert server.request("GET", "/readyz").status == 200
    assert server.metric("streamx_report_seconds_count") >= 2
    assert server.stop() == 0


def test_agents_come_in_pages_with_the_worst_first(pipeline: Pipeline) -> None:
    pipeline.topic.create().produce(spot_nodes(1200, TEN * 1000))
    pipeline.worker()
    server = pipeline.serve("--read-only")

    def report(query: str = "") -> Any:
        return server.request("GET", f"/api/pipeline{query}").json

    eventually(lambda: report()["fleet"]["verdicts"] == {"complete": 1199, "lost": 1}, "the agents")
    first = report()
    last = report(f"?offset={first['fleet']['next_offset']}")
    assert (first["agents"][0]["agent"], len(first["agents"]), last["fleet"]["next_offset"]) == (
        "node-1199",
        1000,
        None,
    )
    assert len({agent["agent"] for agent in first["agents"] + last["agents"]}) == 1200
    assert [agent["verdict"] for agent in report("?limit=2")["agents"]] == ["lost", "complete"]


def test_serve_waits_for_a_missing_lake_and_says_so(standalone: Pipeline) -> None:
    server, stopped = standalone.serve(), standalone.serve()
    assert "yet; waiting for `streamx run`" in server.log
    for path in ("/readyz", "/api/alerts"):
        reply = server.request("GET", path)
        assert (reply.status, b"there is no lake at" in reply.body) == (503, True)
    assert stopped.stop() == 0
    assert standalone.lake.keys() == []

    standalone.local().post("deploys", {})
    eventually(lambda: b"deploys" in server.request("GET", "/api/pipeline").body, "the table")
    assert server.request("GET", "/readyz").status == 200


def test_two_locals_each_get_a_page_but_a_given_address_is_not_replaced(standalone: Pipeline) -> None:
    sites = [standalone.local().site, standalone.local().site]
    assert sites[0].address != sites[1].address
    assert [site.request("GET", "/").status for site in sites] == [200, 200]
    refused = streamx("serve", "--lake", standalone.lake.location, "--ui-listen", sites[0].address)
    assert f"cannot listen on {sites[0].address} (--ui-listen)" in refused.stderr


def test_errors_are_json_that_names_the_cause(standalone: Pipeline) -> None:
    site = standalone.local().site
    for method, path, status, cause in [
        ("GET", "/api/nothing", 404, "there is nothing at /api/nothing"),
        ("GET", "/../Cargo.toml", 404, "there is nothing at"),
        ("POST", "/api/pipeline", 405, "does not take POST"),
        ("GET", "/api/pipeline?latenes=1m", 400, "unknown parameter `latenes`; this report takes lateness"),
        ("GET", "/api/pipeline?lateness=soon", 400, "bad `lateness=soon`"),
    ]:
        reply = site.request(method, path)
        assert reply.status == status
        assert cause in reply.json["error"]


def test_a_token_guards_all_but_the_page_itself(standalone: Pipeline) -> None:
    site = standalone.local(env={"STREAMX_TOKEN": "open-sesame"}).site
    assert site.request("GET", "/").status == 200
    for path in ["/api/pipeline", "/metrics"]:
        assert site.request("GET", path).status == 401
        assert site.request("GET", path, headers={"Authorization": "Bearer wrong"}).status == 401
        assert site.request("GET", path, headers={"Authorization": "Bearer open-sesame"}).status == 200


def test_other_sites_and_other_host_names_are_refused(standalone: Pipeline) -> None:
    # The flag is meant for the agent, and leaves a page that was not asked for closed.
    site = standalone.local("--allow-unauthenticated").site
    assert site.request("GET", "/api/pipeline", headers={"Host": "rebound.example"}).status == 403
    for relation, status in [("cross-site", 403), ("same-site", 403), ("same-origin", 200), ("none", 200)]:
        assert site.request("GET", "/api/pipeline", headers={"Sec-Fetch-Site": relation}).status == status
    linked = site.request("GET", "/", headers={"Sec-Fetch-Site": "cross-site"})
    assert linked.status == 200
    assert "frame-ancestors 'none'" in linked.headers["Content-Security-Policy"]


def test_serve_derives_publishes_and_registers_with_no_worker(pipeline: Pipeline, catalog: Catalog) -> None:
    store_a_query(pipeline)
    server = pipeline.serve(*catalog.flags)
    catalog.wait_for_hours("queries", "2026-03-01T10")
    assert pipeline.lake.wait_for_rows("queries", 1)[0]["queue"] == "global.etl"
    assert server.stop() == 0
    assert pipeline.lake.report("audit")["ok"]


def test_a_slow_or_failing_store_fills_the_wait_for_reports_and_no_more(pipeline: Pipeline) -> None:
    store_a_query(pipeline)
    pipeline.lake.report("usage", "update")
    seen: list[Request] = []
    held: list[Request] = []
    release = threading.Event()

    def hold(request: Request) -> None:
        seen.append(request)
        if ".parquet" in request.path:
            held.append(request)
            release.wait()

    with StoreProxy(pipeline.lake.env["AWS_ENDPOINT_URL"]) as proxy, ThreadPoolExecutor(70) as pool:
        proxy.decide = hold
        server = pipeline.serve("--read-only", "--reports-at-once", "3", env=proxy.env)
        path = f"/api/activity?from={TEN}&to={TEN + 600}"
        replies = [pool.submit(server.request, "GET", path) for _ in range(70)]
        try:
            eventually(lambda: sum(reply.done() for reply in replies) == 6 and len(held) >= 3, "the refusals")
            assert server.request("GET", "/").status == 200
            # One more may be the router, which reads the history as it starts.
            assert len(held) <= 4
        finally:
            release.set()
        assert sorted(reply.result().status for reply in replies) == [200] * 64 + [503] * 6
        assert {request.method for request in seen} <= {"GET", "HEAD"}

        proxy.decide = lambda _: Fault.UNAVAILABLE
        eventually(lambda: server.request("GET", "/readyz").status == 503, "the outage")
        assert server.request("GET", path).status == 503
        assert server.request("GET", "/api/pipeline").json["outage"]
        proxy.decide = lambda _: None
        eventually(lambda: server.request("GET", "/readyz").status == 200, "the recovery")
        assert server.request("GET", path).json["total"]["queries"] == 1
