import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from hyperframes.cli.benchmarks.console import CHROMIUM_FLAGS
from hyperframes.cli.benchmarks.figures import token

PATIENCE_MS = 30_000


@pytest.fixture(scope="module")
def browser():
    """For one module only, since Playwright holds this thread's event loop while it runs."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*CHROMIUM_FLAGS, "--disable-gpu"])


@pytest.fixture
def visit(browser, stack):
    """Opens a page as a user. The test fails if any page throws, or breaks the content security policy."""
    contexts, faults = [], []

    def opened(user, *roles, at="/", url=None, **options):
        settings = {
            "viewport": {"width": 1440, "height": 1000},
            "locale": "en-GB",
            "reduced_motion": "reduce",
        }
        contexts.append(browser.new_context(**settings | options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        if user:
            page.add_init_script(
                f"if (window === top) localStorage.setItem('hf.token', '{token(stack, user, *roles)}')"
            )
        page.goto(f"{url or stack.status().url}/#{at}")
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not faults
