"""Headless Chromium, for the tests of pages."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_OFFLINE)


@contextmanager
def opened(browser, path, before="", **device):
    """In a browser that has seen nothing yet. A script error, a refused load or any other file's request fails."""
    with browser.new_context(offline=True, **device) as context:
        context.add_init_script(before)
        tab, faults = context.new_page(), []
        tab.on("pageerror", lambda error: faults.append(str(error)))
        tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
        tab.on("request", lambda asked: asked.url.startswith((path.as_uri(), "data:")) or faults.append(asked.url))
        tab.goto(path.as_uri())
        yield tab
        assert faults == []


def until_it_sounds(tab):
    """Until some of the audio has really been decoded and played."""
    tab.wait_for_function("() => document.querySelector('sound-excerpt[playing]')?.audio.currentTime > 0")


def fits_the_screen(tab):
    return tab.evaluate("() => document.documentElement.scrollWidth <= document.documentElement.clientWidth")
