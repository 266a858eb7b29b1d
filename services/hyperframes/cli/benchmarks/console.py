"""The console in headless Chromium: its first paint, a run of many events, and a list of many runs."""

import asyncio
import itertools
import shutil
from statistics import median
from typing import Any

from hyperframes.cli.benchmarks.figures import Report, expect, percentile, scratch_stack, token
from hyperframes.protocol.errors import SetupError
from hyperframes.sdk import Client
from hyperframes.sdk.stack import Stack

CHROMIUM_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    # Each window would render its hidden address bar's pop-up, which costs as much as loading the console.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,"
    "OptimizationHints,NetworkTimeServiceQuerying,PreconnectToSearch,AimEnabled,PaintHolding",
)
_WORKFLOWS = {
    "workflows/brief.yaml": "id: brief\nactivities: [{id: only, type: SET, value: '${input}'}]",
    "workflows/lengthy.yaml": """
id: lengthy
activities:
  - {id: gate, type: AGENT_EVENT, waitConfig: {events: [go], timeout: 10m}}
  - id: all
    type: FOR_EACH
    items: ${input.items}
    activities: [{id: one, type: TASK, skill: bump, input: "${item}"}]
output: ${all[-1]}
""",
}
_EVENTS_PER_ITEM = 2
_VISITS = 5
_AT_ONCE = 128
_PATIENCE_SECONDS = 600

# In every page from its start. `until` does a step in each frame until that gives true, and gives the frames' lengths.
_PROBE = """
window.until = async (step) => {
    const frame = () => new Promise(requestAnimationFrame).then(() => performance.now());
    const lengths = [];
    for (let last = await frame(), done = false; !done; ) {
        done = step();
        const now = await frame();
        lengths.push(now - last);
        last = now;
    }
    return { lengths, at: performance.now() };
};
window.shown = (selector) => document.querySelector(selector);
window.drawn = until(() => shown("a.run-row, [data-activity=gate]"));
"""
_FIRST_PAINT = "() => performance.getEntriesByName('first-contentful-paint')[0].startTime"
_TO_THE_END = (
    "() => until(() => shown('[data-activity=all][data-tone=teal]') && shown('h1 [data-state=COMPLETED]'))"
)
_LAST_EVENT = "(id) => until(() => shown(`[data-events='${id}']`))"
# Faster than a hand can flick: four screens in each frame, so that every row on show is a new one.
_SCROLL = """() => until(() => {
    const list = shown(".scroller"), before = list.scrollTop;
    list.scrollTop += 4 * list.clientHeight;
    return list.scrollTop === before && !shown(".runs footer").textContent.includes("+");
})"""


def measure(report: Report) -> None:
    if not (chromium := shutil.which("chromium")):
        raise SetupError("the console suite needs chromium on PATH; install it")
    try:
        from playwright.async_api import async_playwright
    except ImportError:
        raise SetupError("the console suite needs Playwright; run `pip install playwright`") from None

    async def measure_on(stack: Stack) -> None:
        async with async_playwright() as playwright, Client.connect(project=stack.project) as client:
            browser = await playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
            console = _Console(browser, stack)
            await _start_runs(client, runs := 100_000 if report.large else 2000)
            await _first_paint(report, console)
            await _long_list(report, console, runs)
            await _long_run(report, console, client, 10_000 if report.large else 1000)

    with scratch_stack(files=_WORKFLOWS) as stack:
        asyncio.run(measure_on(stack))


class _Console:
    def __init__(self, browser: Any, stack: Stack) -> None:
        self._browser, self._url, self._token = browser, stack.status().url, token(stack, "bench", "admin")

    async def open(self, path: str) -> tuple[Any, float]:
        """A signed-in page with an empty cache, and the milliseconds until its data was on show."""
        page = await self._browser.new_page(viewport={"width": 1440, "height": 900}, locale="en-GB")
        await page.add_init_script(f"localStorage.setItem('hf.token', '{self._token}'); {_PROBE}")
        await page.goto(f"{self._url}/#{path}", wait_until="commit")
        return page, (await _evaluate(page, "() => drawn"))["at"]


async def _evaluate(page: Any, script: str, argument: object = None) -> Any:
    return await asyncio.wait_for(page.evaluate(script, argument), _PATIENCE_SECONDS)


def _report_frames(report: Report, name: str, lengths: list[float]) -> None:
    report(f"{name}: a frame, p95", percentile(lengths, 0.95), "ms", "< 50")
    report("  the longest", max(lengths), "ms", "< 250")


async def _start_runs(client: Client, count: int) -> None:
    numbers = itertools.count()

    async def keep_going() -> None:
        while (n := next(numbers)) < count:
            expect((await client.run("brief", {"n": n})).output, {"n": n}, "the output of brief")

    await asyncio.gather(*(keep_going() for _ in range(_AT_ONCE)))
    await asyncio.sleep(3)  # The last of them are still being archived.


async def _first_paint(report: Report, console: _Console) -> None:
    painted, listed = [], []
    for _ in range(_VISITS):
        page, drawn = await console.open("/")
        painted.append(await page.evaluate(_FIRST_PAINT))
        listed.append(drawn)
        await page.close()
    report("first paint with an empty cache, p50", median(painted), "ms", "< 1000")
    report("  until the runs are listed", median(listed), "ms", "< 1000")


async def _long_list(report: Report, console: _Console, count: int) -> None:
    page, _ = await console.open("/")
    scrolled = await _evaluate(page, _SCROLL)
    expect(await page.locator(".runs footer small").first.inner_text(), f"Runs listed: {count:,}", "the list")
    _report_frames(report, f"scrolling through {count:,} runs", scrolled["lengths"])
    await page.close()


async def _long_run(report: Report, console: _Console, client: Client, events: int) -> None:
    items = events // _EVENTS_PER_ITEM
    run = await client.start("lengthy", {"items": [{"n": n} for n in range(items)]})
    page, _ = await console.open(f"/runs/{run.run_id}")
    followed, _ = await asyncio.gather(_evaluate(page, _TO_THE_END), client.signal(run.run_id, "go"))
    run = await client.wait(run.run_id)
    expect((run.output["n"], run.last_event_id >= events), (items, True), "the long run")
    _report_frames(report, f"following {run.last_event_id:,} events live", followed["lengths"])
    await page.close()

    page, _ = await console.open(f"/runs/{run.run_id}")
    opened = await _evaluate(page, _LAST_EVENT, run.last_event_id)
    done = await page.locator("[data-activity=all] summary").first.inner_text()
    expect(f"{items:,} / {items:,}" in done, True, "every item being on the timeline")
    report("opening that run with an empty cache, to its last event", opened["at"], "ms", "< 2000")
    await page.close()
