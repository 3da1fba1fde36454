"""A reviewer at the review page."""

import csv
import json
import re

import numpy as np
import soundfile

COLUMNS = ["path", "start", "end", "label", "score"]
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


def noise(path, seconds=20, rate=2000):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, round(seconds * rate)), rate)
    return path


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def saved(tab, folder):
    with tab.expect_download() as download:
        press(tab, "s")
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def decisions(tab):
    return tab.locator("article").evaluate_all("cards => cards.map(card => card.dataset.decision)")


def texts(tab, selector):
    return tab.locator(f"article {selector}").all_text_contents()


def scores(tab):
    return [float(re.search(r"\d\.\d{3}", text)[0]) for text in texts(tab, ".score")]


def items_of(page):
    """The cards of a page, without a browser."""
    return json.loads(re.search(r'id="data">(.*?)</script>', page.read_text(encoding="utf-8"))[1])["items"]
