"""The dashboard in a real browser, for its tests and its benchmark."""

import contextlib
import re
from urllib.parse import parse_qs, urlencode

from playwright.sync_api import expect, sync_playwright

import outfeed
from tools import chromium

# A name that the browser takes for the loopback address, as after DNS rebinding. It can look no other name up.
FOREIGN_HOST = "foreign.test"
_FLAGS = [
    f"--host-resolver-rules=MAP {FOREIGN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
]
TIMEOUT_MS = 60_000

# Where the opaque pixels of about one colour are, as fractions of the plotting area from its bottom left corner.
_FIND_PIXELS = """(frame, [variable, leastAlpha]) => {
  const canvas = frame.querySelector("canvas");
  const [whole, area] = [canvas, frame.querySelector(".overlay")].map((each) => each.getBoundingClientRect());
  const hex = getComputedStyle(frame).getPropertyValue(variable);
  const colour = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
  const found = [];
  for (let i = 0; i < data.length; i += 4) {
    if (data[i + 3] < leastAlpha || colour.some((channel, c) => Math.abs(data[i + c] - channel) > 12)) continue;
    const [x, y] = [(i / 4) % canvas.width + 0.5, Math.floor(i / 4 / canvas.width) + 0.5];
    const spot = [(whole.left + x - area.left) / area.width, (area.bottom - whole.top - y) / area.height];
    if (spot[0] > -0.02 && spot[1] > 0) found.push(spot);
  }
  return found;
}"""


@contextlib.contextmanager
def launch():
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium.find(), args=_FLAGS)
        yield browser
        browser.close()


def job(server, name, **options):
    """A run that logs only what it is told to."""
    return outfeed.Run(name, server.address, system_interval=None, **options)


class Plot:
    """A chart or a map. Places in it are fractions of the plotting area, from its bottom left corner."""

    def __init__(self, frame):
        self.frame = frame
        self.tooltip = frame.locator(".tooltip")
        self._mouse = frame.page.mouse

    def _spot(self, x, y):
        self.frame.scroll_into_view_if_needed()
        area = self.frame.locator(".overlay").bounding_box()
        return area["x"] + x * area["width"], area["y"] + (1 - y) * area["height"]

    def point(self, x, y=0.5):
        self._mouse.move(*self._spot(x, y))

    def click(self, x, y=0.5):
        self._mouse.click(*self._spot(x, y))

    def drag(self, start, end):
        self.point(start)
        self._mouse.down()
        self._mouse.move(*self._spot(end, 0.5), steps=3)
        self._mouse.up()

    def pixels(self, colour, least_alpha=40):
        """`colour` is a variable of theme.css."""
        return self.frame.evaluate(_FIND_PIXELS, [f"--{colour}", least_alpha])

    def expect_points(self, count):
        expect(self.frame).to_have_accessible_name(re.compile(f": {count:,} points?$"))


class Dashboard:
    """A browser window. `problems` gathers console errors, uncaught exceptions and requests to other servers."""

    def __init__(self, browser, **options):
        defaults = {"viewport": {"width": 1280, "height": 900}, "locale": "en-US", "timezone_id": "UTC"}
        self.context = browser.new_context(**defaults | options)
        self.context.set_default_timeout(TIMEOUT_MS)
        self.page = self.context.new_page()
        self.problems = []
        self.origin = None
        self.page.on("console", self._on_message)
        self.page.on("pageerror", lambda error: self.problems.append(f"uncaught: {error}"))
        self.page.on("request", self._on_request)

    def _on_message(self, message):
        if message.type in ("error", "warning"):
            self.problems.append(message.text)

    def _on_request(self, request):
        if self.origin and not request.url.removeprefix("blob:").startswith(f"{self.origin}/"):
            self.problems.append(f"fetched {request.url}")

    def excuse(self, pattern):
        """The browser itself reports each failed request in the console, in its own time, so this ends the page."""
        self.page.close()
        self.problems[:] = [problem for problem in self.problems if not re.search(pattern, problem)]

    def open(self, server, view="runs", **parameters):
        self.origin = f"http://{server.http}"
        self.page.goto(f"{self.origin}/#/{view}?{urlencode(parameters, doseq=True)}")
        return self.page

    @property
    def parameters(self):
        return parse_qs(self.page.evaluate("location.hash").partition("?")[2])

    def card(self, name):
        return self.page.get_by_role("figure", name=name, exact=True)

    def chart(self, name):
        return Plot(self.card(name).locator(".frame"))

    def panel(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def plot(self, title):
        return Plot(self.panel(title).locator(".frame"))

    def column(self, table, title):
        """The cells under a heading."""
        found = self.page.get_by_role("table", name=table, exact=True)
        heading = found.get_by_role("columnheader", name=title, exact=True)
        return found.locator(f"td:nth-child({heading.evaluate('(cell) => cell.cellIndex') + 1})")
