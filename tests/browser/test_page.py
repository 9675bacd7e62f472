"""What holds for every view."""

import functools
import http.server
import json
import math
import threading

import numpy as np
import pytest
from playwright.sync_api import expect

import outfeed
from tests.browser.dashboard import FOREIGN_HOST, job
from tests.support.harness import wait_until
from tests.support.secured import SecuredServer

MARKUP = "<img src=x onerror=alert(1)><b id=injected>\"'&amp;#?%41+"
RUN = f"markup/{MARKUP}"
# Each view, and something that it shows once it is whole.
VIEWS = {
    "runs": "tbody .trend",
    "charts": ".frame",
    "tensors": ".at-cursor",
    "incident": "[aria-label='Kept tensors']",
    "decoding": ".examples li",
    "details": "tbody",
    "compare": ".frame",
}


@pytest.fixture(scope="module")
def marked_up(server):
    """A run in which all that a user can name is named like HTML."""
    for name, config in ((f"{RUN} too", {}), (RUN, {MARKUP: MARKUP, "__proto__": {"constructor": 1}})):
        with job(server, name, config=config, tags=[MARKUP], attempt_id=MARKUP) as run:
            for step, value in enumerate([1.0, 2.0, math.nan]):
                run.log_tensor(MARKUP, np.full(4, value), step=step)
                run.log({MARKUP: step, f"{MARKUP}/loss": value}, step=step)
            run.log_ctc(MARKUP, np.eye(2)[None], [MARKUP[:10]], step=2, kind="probs", blank=0, vocabulary=["", MARKUP])
    with outfeed.Client(server.address) as client:
        client.stop(RUN, reason=MARKUP)


def visit(dashboard, server, view):
    page = dashboard.open(server, view, run=[RUN, f"{RUN} too"], q="<img")
    page.reload()
    expect(page.locator(VIEWS[view]).first).to_be_visible()
    return page


def test_every_view_keeps_names_like_html_as_text_and_fits_a_narrow_window(dashboard, server, marked_up):
    dashboard.page.set_viewport_size({"width": 360, "height": 900})
    for view in VIEWS:
        page = visit(dashboard, server, view)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
        for frame in page.locator(".frame").all()[:2]:
            frame.press("ArrowLeft")
        expect(page.locator("main")).to_contain_text(RUN)
        assert page.locator("main img, #injected").count() == 0, view

    visit(dashboard, server, "runs").get_by_role("link", name=RUN, exact=True).click()
    expect(dashboard.card(MARKUP).locator("h3")).to_have_text(MARKUP)
    expect(page).to_have_title(f"{RUN} · Charts · Outfeed")
    page.get_by_role("link", name="Details").click()
    expect(dashboard.column("Config", "Key")).to_have_text([MARKUP, "__proto__.constructor"])


def test_the_theme_follows_the_system_until_it_is_switched(dashboard, server, marked_up):
    page = visit(dashboard, server, "charts")
    light = page.evaluate("getComputedStyle(document.body).color")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("color", light)
    wait_until(lambda: dashboard.chart(MARKUP).pixels("line-0", 255), "the chart to take the dark theme's colours")
    page.get_by_role("button", name="Light theme").press("Enter")
    page.reload()
    expect(page.locator("body")).to_have_css("color", light)


def test_a_lost_connection_is_shown_and_the_page_recovers(own_server, dashboard, run_name):
    with job(own_server, run_name) as run:
        run.log({"loss": 1.0})
        assert run.flush(60)
        page = dashboard.open(own_server, "charts", run=run_name)
        dashboard.chart("loss").expect_points(1)
        own_server.kill()
        expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
        dashboard.chart("loss").expect_points(1)
        run.log({"loss": 0.5})
        own_server.start()
        dashboard.chart("loss").expect_points(2)
        expect(page.get_by_role("alert")).to_have_count(0)
    dashboard.excuse("net::ERR_(CONNECTION|EMPTY_RESPONSE)")


def test_an_address_that_makes_no_sense_breaks_nothing(dashboard, server, marked_up):
    page = dashboard.open(server, "constructor")
    expect(page.get_by_text("There is no such page")).to_be_visible()
    nonsense = {"x": "z", "smooth": "NaN", "from": -(10**29), "to": 10**29, "rank": -1, "over": "step", "at": 10**29}
    dashboard.open(server, "charts", run=RUN, **nonsense)
    dashboard.chart(MARKUP).expect_points(3)
    dashboard.open(server, "tensors", run=RUN, **nonsense)
    expect(page.get_by_text("No tensor was recorded there")).to_be_visible()


def test_a_server_with_tokens_asks_for_one_and_a_read_token_cannot_stop(dashboard, tmp_path):
    def api(method, **fields):
        reply = dashboard.context.request.post(
            f"http://{server.http}/api/v1/{method}", data=fields, headers={"Authorization": f"Bearer {server.admin}"}
        )
        assert reply.ok, reply.text()
        return reply.json()

    with SecuredServer(tmp_path, "--no-tls") as server, job(server, "team/run", token=server.admin) as run:
        run.log({"loss": 1.0})
        assert run.flush(60)
        secret = api("CreateToken", name="viewer", role="ACCESS_ROLE_READ")["secret"]
        page = dashboard.open(server, "charts", run="team/run")
        for token in (f"{secret}x", secret):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_have_count(int(token != secret))
        dashboard.chart("loss").expect_points(1)
        expect(page.get_by_role("button", name="Stop", exact=True)).to_be_disabled()
        assert secret not in page.evaluate("JSON.stringify([document.cookie, localStorage, sessionStorage])")
        [cookie] = dashboard.context.cookies(f"http://{server.http}/api/session")
        assert secret not in cookie["value"]
        assert dashboard.context.request.post(f"http://{server.http}/api/v1/ListRuns").status == 401
        page.reload()
        dashboard.chart("loss").expect_points(1)

        page.get_by_role("button", name="Sign out").click()
        page.get_by_label("Token").fill(secret)
        page.keyboard.press("Enter")
        dashboard.chart("loss").expect_points(1)
        api("RevokeToken", name="viewer")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        page.close()
    dashboard.excuse("status of 401")


def test_the_policy_lets_no_text_become_markup_or_script(dashboard, server):
    page = dashboard.open(server, "decode")
    for attempt in ("document.body.innerHTML = '<b>'", "document.createElement('script').text = '1'"):
        assert page.evaluate(f"() => {{ try {{ {attempt} }} catch (error) {{ return error.name }} }}") == "TypeError"
    dashboard.excuse("Trusted")
    licences = dashboard.context.request.get(f"http://{server.http}/assets/licenses.txt").text()
    assert all(library in licences for library in ("preact", "uplot", "@bufbuild/protobuf"))


@pytest.fixture
def other_site(tmp_path):
    (tmp_path / "index.html").write_text("<link rel=icon href=data:,>")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{site.server_port}/"
        site.shutdown()


def test_other_sites_cannot_write_frame_or_borrow_a_name(dashboard, server, run_name, other_site, wire):
    wire.call("Log", run=run_name, step=1, values={"loss": 1})
    page = dashboard.page
    page.goto(other_site)
    with page.expect_response("**/StopRun") as stop:
        page.evaluate(
            "([url, body]) => fetch(url, { method: 'POST', mode: 'no-cors', body }).catch(() => {})",
            [f"http://{server.http}/api/v1/StopRun", json.dumps({"run": run_name})],
        )
    assert stop.value.status == 403
    assert not wire.call("GetRun", run=run_name).run.HasField("stop")

    with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        page.set_content(f"<iframe src='http://{server.http}/'></iframe>")
    assert page.goto(f"http://{server.http.replace('127.0.0.1', FOREIGN_HOST)}/").status == 403
    dashboard.excuse("status of 403|frame-ancestors")
