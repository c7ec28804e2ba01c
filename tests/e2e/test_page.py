"""The web page in Chromium, on the demo's lake and on lakes with nothing, or nothing good, in them."""

import json
import re
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect

from harness import Lake, Pipeline, Program, eventually
from harness.browser import chromium, watched_page
from harness.certificates import Authority
from harness.fleet import spot_nodes
from harness.query_events import trino_ended

MARKUP = "<img src=x onerror=alert(1)></script>&amp;'"


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    with watched_page(browser) as opened:
        yield opened


@pytest.fixture(scope="module")
def demo(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[Program, Lake]]:
    folder = tmp_path_factory.mktemp("demo")
    with Pipeline.standalone(folder) as pipeline:
        local = pipeline.local("--demo", flush="2s")
        eventually(lambda: "Ctrl-C" in local.log, "the demo", 300)
        assert f"\n  http://{local.site.address}\n" in local.log
        yield local.site, pipeline.lake


def settled(page: Page) -> None:
    expect(page.locator(".skeleton, [aria-busy=true]")).to_have_count(0)
    assert page.locator(".failed").all_inner_texts() == []


def tile(page: Page, within: str, label: str) -> str:
    return (
        page.locator(f"{within} .tile", has=page.locator("dt", has_text=label)).locator(".value").inner_text()
    )


def fits_its_window(page: Page) -> bool:
    return bool(page.evaluate("() => document.documentElement.scrollWidth <= innerWidth"))


def test_the_demo_fills_every_section(page: Page, demo: tuple[Program, Lake]) -> None:
    site, lake = demo
    page.goto(f"http://{site.address}/?from=all")
    settled(page)
    assert page.locator(".state").all_inner_texts() == []
    assert tile(page, "#activity", "Queries") == f"{lake.count('trino_query_completed'):,}"
    expect(page.locator("#health")).to_contain_text("Pipeline healthy")
    assert page.locator(".chart").count() == 3
    titles = {"SLA broken", "Failures rising", "Spill rising", "Slow node boots", "Spot nodes lost"}
    for more in page.locator("#alerts .more summary").all():
        more.click()
    expect(page.locator("#alerts h3", has_text="Queue wait growing").first).to_be_visible()
    assert titles <= set(page.locator("#alerts h3").all_inner_texts())
    expect(page.locator("#advice")).to_contain_text("order_date")
    expect(page.locator("#columns")).to_contain_text("hive.shop.legacy_sessions (since")
    expect(page.get_by_role("table", name="Tables")).to_contain_text("column_usage")

    page.set_viewport_size({"width": 360, "height": 740})
    eventually(lambda: fits_its_window(page), "the narrow layout")


def test_filters_are_kept_in_the_address(page: Page, demo: tuple[Program, Lake]) -> None:
    site, lake = demo
    page.goto(f"http://{site.address}/")
    page.get_by_label("Cluster", exact=True).select_option("research")
    page.get_by_role("button", name="30d").click()
    expect(page).to_have_url(re.compile(r"/\?from=30d&cluster=research$"))
    ((count,),) = lake.query("trino_query_completed", "SELECT count(*) FROM t WHERE cluster_id = 'research'")
    for _ in ["as chosen", "after a reload"]:
        settled(page)
        assert tile(page, "#activity", "Queries") == f"{count:,}"
        assert "global.etl" not in page.locator("#queues").inner_text()
        page.reload()
    page.go_back()
    expect(page.get_by_role("button", name="7d")).to_have_attribute("aria-current", "true")

    page.get_by_role("button", name="Custom").click()
    page.get_by_label("From (UTC)").fill("2020-01-02T00:00")
    page.get_by_label("To (UTC)").fill("2020-01-01T00:00")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_text("must end after it begins")).to_be_visible()
    page.get_by_label("To (UTC)").fill("2020-01-03T00:00")
    page.get_by_role("button", name="Apply").click()
    page.get_by_role("button", name="Show everything").click()
    expect(page).to_have_url(re.compile(r"/\?from=all$"))


def test_charts_and_the_heat_map_work_by_keyboard(page: Page, demo: tuple[Program, Lake]) -> None:
    page.goto(f"http://{demo[0].address}/")
    settled(page)
    page.locator("#columns td[tabindex='0']").focus()
    page.keyboard.press("ArrowDown")
    second = page.locator("#columns tbody th .name").nth(2).inner_text()
    expect(page.locator("#tooltip strong")).to_contain_text(second)

    page.get_by_role("img", name="Query volume").focus()
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#tooltip")).to_contain_text("Finished")
    in_step = sum(int(value.replace(",", "")) for value in page.locator("#tooltip b").all_inner_texts())
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"from=\d{4}.*&to=\d{4}"))
    settled(page)
    assert tile(page, "#activity", "Queries") == f"{in_step:,}"


def test_the_what_if_control_shows_the_servers_replay(page: Page, demo: tuple[Program, Lake]) -> None:
    page.goto(f"http://{demo[0].address}/?from=all&cluster=analytics")
    settled(page)
    wait, before = page.locator(".what-if .tile").first, tile(page, ".what-if", "Wait")
    with page.expect_response(re.compile("limit=global.adhoc%3D1$")) as replay:
        page.get_by_label("Limit of global.adhoc").press("Home")
    expect(wait.locator(".badge.warning")).to_contain_text("+")
    figure, unit = tile(page, ".what-if", "Wait").split()
    shown = float(figure) * {"s": 1, "min": 60, "h": 3600}[unit]
    assert shown == pytest.approx(replay.value.json()["predicted"]["mean_queued_s"], rel=0.05)
    page.get_by_role("button", name="Reset").click()
    expect(wait.locator(".value")).to_have_text(before)
    page.get_by_label("Machines").press("End")
    expect(page.locator(".what-if .tile").last.locator(".badge.good")).to_be_visible()


def test_recommended_limits_download_as_the_commands_file(page: Page, demo: tuple[Program, Lake]) -> None:
    site, lake = demo
    page.goto(f"http://{site.address}/?from=all&cluster=analytics")
    page.get_by_label("Start 95% of").select_option("global.dashboards")
    page.get_by_label("within").fill("0.5")
    page.get_by_role("button", name="Recommend limits").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    flags = ["--where", "cluster=analytics", "--urgent", "global.dashboards", "--wait-target", "500ms"]
    (cluster,) = lake.report("usage", "queues", *flags)["clusters"]
    assert json.loads(download.value.path().read_text()) == cluster["recommendation"]["resource_groups"]


def test_each_engine_of_a_cluster_has_its_own_queues(page: Page, standalone: Pipeline) -> None:
    local = standalone.local("--dimension", "cluster_id=etl")
    for engine, wait in [("trino", 9), ("presto", 2)]:
        local.post_lines(engine, [trino_ended("SELECT 1", time.time() - 60, queued=wait, queue=engine)])
    site = local.site
    eventually(lambda: site.request("GET", "/api/activity").json["total"]["queries"] == 2, "the queries")
    page.goto(f"http://{site.address}/")
    for engine, wait in [("presto", 2), ("trino", 9)]:
        page.get_by_label(f"etl ({engine})").check()
        with page.expect_response(re.compile("limit=")):
            page.get_by_label(f"Limit of global.{engine}").press("End")
        settled(page)
        assert tile(page, ".what-if", "Wait") == f"{wait} s"


def test_names_and_sql_from_events_stay_text(page: Page, standalone: Pipeline) -> None:
    local = standalone.local("--sla", "1s", "--dimension", f"agent_host={MARKUP}")
    table, cluster, queue = f"t{MARKUP}", f"a=b&to=1,{MARKUP}" + "w" * 500, f"q=\u202e{MARKUP}"
    sql = f'SELECT count(*) FROM "{table}" WHERE "{MARKUP}" = DATE \'2020-01-01\' AND "__proto__" > 1'
    tables = {table: [MARKUP, "__proto__"]}
    events = [
        trino_ended(sql, time.time() - 900 * n, tables, queue=queue, queued=5, running=30)
        for n in range(1, 200)
    ]
    local.post_lines("trino", events, cluster_id=cluster)
    site = local.site
    eventually(
        lambda: site.request("GET", "/api/activity").json["total"]["queries"] == len(events), "the queries"
    )

    page.goto(f"http://{site.address}/")
    page.get_by_label("Cluster", exact=True).select_option(cluster)
    settled(page)
    assert tile(page, "#activity", "Queries") == str(len(events))
    for section in ["#alerts code", "#columns", "#advice", "#queues", "#pipeline"]:
        expect(page.locator(section)).to_contain_text(MARKUP, ignore_case=True)
    page.locator("#columns td.hot").first.hover()
    expect(page.locator("#tooltip")).to_contain_text(MARKUP)
    with page.expect_response(re.compile("limit=")) as replay:
        page.get_by_label("Limit of").press("End")
    assert replay.value.json()["clusters"][0]["queues"][0]["predicted_limit"] == 10
    assert page.locator("img, script").count() == 2
    assert fits_its_window(page)
    page.set_viewport_size({"width": 360, "height": 740})
    eventually(lambda: fits_its_window(page), "the narrow layout")


def test_a_mistyped_cluster_or_an_empty_period_is_not_all_quiet(
    page: Page, demo: tuple[Program, Lake]
) -> None:
    page.goto(f"http://{demo[0].address}/?cluster=analytcs")
    for section in ("#activity", "#alerts"):
        expect(page.locator(f"{section} .failed")).to_contain_text('the nearest is "analytics"')
    page.locator("#cluster").select_option("")
    settled(page)
    page.goto(f"http://{demo[0].address}/?from=2020-01-01&to=2020-01-02&cluster=analytics")
    settled(page)
    expect(page.locator("#alerts")).to_contain_text("Nothing to judge")


def test_an_empty_page_fills_by_itself_and_failures_are_named(page: Page, standalone: Pipeline) -> None:
    local = standalone.local()
    server = standalone.serve()
    page.goto(f"http://{server.address}/?from=soon")
    expect(page.locator("#activity .failed")).to_contain_text("Bad `from=soon`")
    page.get_by_role("button", name="24h").click()
    expect(page.get_by_text("No queries yet")).to_be_visible()
    settled(page)
    local.post("trino", trino_ended("SELECT 1", time.time() - 60))
    expect(page.locator("#activity .value").first).to_have_text("1")

    server.stop()
    page.get_by_role("button", name="7d").click()
    expect(page.locator("#activity .failed")).to_contain_text("The server does not answer")
    server.start()
    page.locator("#activity").get_by_role("button", name="Try again").click()
    expect(page.locator("#activity .value").first).to_have_text("1")


def test_a_large_fleet_is_paged_and_its_health_counts_every_page(page: Page, pipeline: Pipeline) -> None:
    pipeline.topic.create().produce(spot_nodes(105, int(time.time() * 1000)))
    pipeline.worker()
    site = pipeline.serve("--read-only")
    eventually(lambda: site.request("GET", "/api/pipeline").json["fleet"]["verdicts"].get("lost"), "the loss")
    page.goto(f"http://{site.address}/")
    rows = page.get_by_role("table", name="Agents").locator("tbody tr")
    expect(rows.first).to_contain_text("node-104")
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("Agents 101 to 105 of 105")
    expect(rows).to_have_count(5)
    expect(page.locator("#health")).to_have_text("1 agent lost events")
    assert tile(page, "#pipeline", "Missing events") == "1"


def test_the_page_asks_for_a_token_over_tls(page: Page, standalone: Pipeline, tmp_path: Path) -> None:
    authority = Authority(tmp_path / "authority")
    standalone.local()
    server = standalone.serve(
        *authority.listener_flags("page"), env={"STREAMX_TOKEN": "open-sesame"}, tls=authority.client()
    )

    page.goto(f"https://{server.address}/")
    token = page.get_by_label("Token", exact=True)
    token.fill("wrong")
    token.press("Enter")
    expect(page.get_by_text("did not accept that token")).to_be_visible()
    token.fill(" open-sesame ")
    token.press("Enter")
    for _ in ["signed in", "after a reload"]:
        expect(page.get_by_text("No queries yet")).to_be_visible()
        settled(page)
        page.reload()
    assert "open-sesame" not in page.url + server.log


def test_the_theme_follows_the_system_until_it_is_switched(page: Page, standalone: Pipeline) -> None:
    page.emulate_media(color_scheme="dark")
    page.goto(f"http://{standalone.local().site.address}/")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 23)")
    page.get_by_role("button", name="light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 249)")
