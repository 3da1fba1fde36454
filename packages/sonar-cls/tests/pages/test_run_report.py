import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from browsing import chromium, fits_the_screen, opened, until_it_sounds
from petl_methods.experiment.files import read_table, write_table
from sonar_cls import train
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.pages import report
from sonar_cls.pages.mistakes import mistaken_events
from sonar_cls.pages.plots import ticks_to

MARKUP = "<i>=low & {{ 1 }}"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def metrics_of(run):
    return json.loads((run / "metrics.json").read_bytes())


@pytest.fixture
def mislabelled(tones, tmp_path):
    """One high tone of the test part is called low, under a name that looks like markup."""
    shutil.copytree(tones, tmp_path / "tones")
    parts = ["train"] * 4 + ["validation", "test"]
    rows = [(f"tones/{tone}/{take}.wav", tone, parts[take]) for tone in ("high", "low", "middle") for take in range(6)]
    rows = [(path, MARKUP if tone == "low" or "high/5" in path else tone, part) for path, tone, part in rows]
    write_table(tmp_path / "tones.csv", ["path", "label", "split"], rows)
    return tmp_path / "tones.csv"


def test_a_classifiers_report_shows_its_scores_its_confusion_and_a_wrong_label(browser, mislabelled, quick, tmp_path):
    metrics = train(mislabelled, tmp_path / "run", quick)
    with opened(browser, tmp_path / "run" / "report.html", viewport={"width": 360, "height": 740}) as tab:
        assert tab.locator(".headlines b").first.inner_text() == "66.7%"
        assert tab.locator(".matrix td").all_text_contents() == ["3", "3", "", "", "", "", "", "", "3"]
        assert tab.locator(".mistakes b").all_text_contents() == [f"{MARKUP}, taken for high"] * 3
        assert tab.locator(".mistakes .where span").first.text_content() == "tones/high/5.wav"
        assert tab.locator(".headlines small").first.inner_text() == "in test, 0 to 100"
        assert len(tab.locator("polyline.training").get_attribute("points").split()) == metrics["epochs"]
        tab.locator("sound-excerpt button").first.click()
        until_it_sounds(tab)
        assert tab.locator("sound-excerpt img").first.evaluate("picture => picture.naturalWidth") > 0
        assert fits_the_screen(tab)


def test_audio_that_is_gone_by_the_end_of_training_is_named_and_fails_nothing(
    mislabelled, quick, tmp_path, monkeypatch
):
    def unplug_first(*arguments, write=report.write_report):
        shutil.rmtree(tmp_path / "tones")
        write(*arguments)

    monkeypatch.setattr(report, "write_report", unplug_first)
    monkeypatch.setattr(report, "_MOST_IN_MATRIX", 2)
    train(mislabelled, tmp_path / "run", replace(quick, method="linear", backbone="none", readout="mean", bands=128))
    html = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert html.count(f"Cannot be read: {tmp_path / 'tones/high/5.wav'}") == 3
    assert "The commonest confusions" in html


def test_a_detectors_report_draws_each_classs_curve_and_says_that_it_is_synthetic(browser, detector_run):
    test = metrics_of(detector_run)["test"]
    with opened(browser, detector_run / "report.html") as tab:
        assert tab.locator(".headlines b").first.inner_text() == f"{test['average_precision']:.1%}"
        assert "synthetic" in tab.locator(".warning").first.inner_text()
        assert sorted(tab.locator("figcaption b").all_text_contents()) == ["upsweep", "warble"]
        alarms, missed = (section.locator("article").count() for section in tab.locator(".mistakes").all())
        assert (alarms, missed) == (min(6, test["false_alarms"]), min(6, test["events"] - test["hits"]))


def test_the_surest_false_alarms_and_the_faintest_events_come_first(detector_run, calls, detecting, tmp_path):
    shutil.copy(detector_run / "detector.json", tmp_path)
    # In a folder whose name is not UTF-8, as from an old card.
    calls = shutil.copytree(calls, tmp_path / os.fsdecode(b"d\xe9c"))
    audio, threshold = min(calls.glob("*.wav")), metrics_of(detector_run)["test"]["classes"]["warble"]["threshold"]
    outcomes = [(threshold, "false alarm"), (1, "false alarm"), (threshold / 2, "false alarm"), (1, "ignored")]
    outcomes += [(None, "missed")]
    rows = [(audio, start, start + 1, "warble", *outcome, "day") for start, outcome in enumerate(outcomes)]
    manifest = read_recordings(calls)
    found, faint, *_ = (event for event in manifest.entries[0].events if event.label == "warble")
    for event, score in ((found, 1), (faint, threshold / 2)):
        rows.append((audio, event.start + 0.1, event.end + 0.1, "warble", score, "hit", "day"))
    write_table(tmp_path / "test_events.csv", read_table(detector_run / "test_events.csv", ["path"]).columns, rows)
    kinds = mistaken_events(tmp_path, manifest, detecting, "test")
    moments = [["1.0 s", "0.0 s"], ["4.0 s", f"{faint.start:.1f} s"]]
    assert [[each.moment for each in kind.worst] for kind in kinds] == moments
    assert kinds[1].worst[1].view.boxes[0][:2] == (faint.start, faint.end)


def test_the_report_lists_what_auto_tried_and_says_when_nothing_was_tested(browser, calls, detecting, tmp_path):
    for path in calls.glob("SIM_20240501*"):
        shutil.copy(path, tmp_path)
    metrics = train(tmp_path, tmp_path / "run", replace(detecting, method="auto", backbone="none"))
    with opened(browser, tmp_path / "run" / "report.html") as tab:
        tried = [trial["model"] for trial in metrics["auto"]["tried"]]
        assert tab.locator(".tried td:first-child").all_text_contents() == tried
        assert tab.locator(".chosen td").first.inner_text() == metrics["auto"]["chosen"]
        assert "There is no test part" in tab.locator(".warning").first.inner_text()


@pytest.mark.parametrize(
    ("most", "ticks"), [(100, range(0, 101, 20)), (0.7, np.arange(5) * 0.2), (3, range(4)), (0, np.arange(6) * 0.2)]
)
def test_an_axis_has_round_ticks_that_cover_its_values(most, ticks):
    assert ticks_to(most) == pytest.approx(list(ticks))
