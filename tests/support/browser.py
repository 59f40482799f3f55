"""A real browser."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest


@contextmanager
def chromium_page(**options):
    """A page in the Chromium on PATH. It reaches only files and this machine."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=["--disable-quic"])
        page = browser.new_page(**{"viewport": {"width": 1440, "height": 900}, **options})
        page.set_default_timeout(60_000)
        page.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1", "localhost"), lambda r: r.abort())
        try:
            yield page
        finally:
            browser.close()
