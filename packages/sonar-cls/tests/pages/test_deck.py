"""Judging by keyboard, mouse and touch: no verdict goes to a card that the reviewer did not mean."""

import pytest
from browsing import chromium, fits_the_screen, opened, until_it_sounds
from petl_methods.experiment.files import write_table
from reviewing import COLUMNS, PHONE, decisions, noise, press, scores, texts
from sonar_cls import review

SCORES = [0.999 - 0.001 * place for place in range(10)] + [0.97, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.2, 0.1]
# Longer than a double click.
PAUSE = 550


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deck")
    rows = [(noise(folder / "sea.wav"), at, at + 0.3, "moan", score) for at, score in enumerate(SCORES)]
    write_table(folder / "events.csv", COLUMNS, [*rows, (folder / "sea.wav", 19, 19.3, "gunshot", 0.01)])
    return review(folder / "events.csv", folder / "review.html")


def judged(tab):
    return {place: decision for place, decision in enumerate(decisions(tab)) if decision}


def current(tab):
    return tab.locator("article").evaluate_all("cards => cards.findIndex(card => card.matches('.current'))")


def test_a_key_acts_on_the_card_that_is_seen_as_current(browser, page):
    with opened(browser, page) as tab:
        tab.locator("article").first.get_by_text("Accept").click()
        press(tab, "r")
        assert judged(tab) == {0: "accepted", 1: "rejected"}
        press(tab, *["Tab"] * 6, "u")
        assert judged(tab) == {0: "accepted", 1: "rejected", 3: "unsure"}

        tab.locator("#show").focus()
        press(tab, "u", "u", "a")
        assert tab.locator(".tally").inner_text() == "3 of 20 judged, 1 accepted"
        tab.select_option("#show", "all")
        press(tab, "Escape")

        tab.locator("article").last.scroll_into_view_if_needed()
        tab.wait_for_function("() => document.querySelector('.current').getBoundingClientRect().bottom > 100")
        assert (seen := current(tab)) > 10
        press(tab, "r")
        assert judged(tab).keys() == {0, 1, 3, seen}


def test_a_key_for_a_card_out_of_sight_only_shows_it_and_the_end_is_said(browser, page):
    with opened(browser, page, viewport={"width": 400, "height": 560}) as tab:
        press(tab, "a", "a", "a")
        tab.evaluate("() => scrollTo(0, 0)")
        press(tab, "r")
        assert (len(judged(tab)), current(tab)) == (3, 3)
        press(tab, "ArrowRight", *"a" * 16, "r", "r")
        assert decisions(tab) == ["accepted"] * 3 + [""] + ["accepted"] * 16
        assert tab.locator(".message").inner_text() == "This is the end of the list. No verdict yet on 1 card."


def test_a_double_click_is_one_verdict_and_a_chosen_class_stays(browser, page):
    with opened(browser, page) as tab:
        first, second = tab.locator("article").first, tab.locator("article").nth(1)
        first.get_by_text("Reject").dblclick()
        assert judged(tab) == {0: "rejected"}
        press(tab, "1")
        for verdict, button in (("accepted", "Accept"), ("unsure", "Unsure"), ("accepted", "Accept")):
            second.get_by_text(button).click()
            assert (judged(tab)[1], texts(tab, ".label")[1]) == (verdict, "gunshot")


def test_typing_finds_a_class_and_a_new_one_is_made_knowingly_and_can_be_taken_back(browser, page):
    with opened(browser, page) as tab:
        press(tab, "l", *"gun", "Enter", "l", *"MOAN", "Enter", "l", *"pop", "Enter")
        assert (texts(tab, ".label")[:3], len(judged(tab))) == (["gunshot", "moan", "moan"], 2)
        assert tab.locator(":focus").inner_text() == "Make a new class “pop”"
        press(tab, "Enter")
        assert (texts(tab, ".label")[2], judged(tab)[2]) == ("pop", "accepted")
        press(tab, "z", "l")
        assert tab.locator(".choices button").all_text_contents() == ["gunshot", "moan"]


def test_doubt_is_nearest_the_boundary_which_follows_the_verdicts_and_undo_brings_a_card_back(browser, page):
    with opened(browser, page) as tab:
        press(tab, *"a" * 9, "r")
        tab.select_option("#sort", "doubt")
        assert scores(tab)[:3] == [0.7, 0.6, 0.8]
        press(tab, *"r" * 4)
        tab.select_option("#show", "")
        assert scores(tab)[:2] == [0.9, 0.95]
        press(tab, "z")
        assert (scores(tab)[current(tab)], len(decisions(tab))) == (0.5, 7)
        tab.select_option("#sort", "class")
        assert texts(tab, ".label")[:2] == ["gunshot", "moan"]


def test_on_a_phone_a_double_tap_is_one_verdict_and_all_is_within_reach(browser, page):
    with opened(browser, page, **PHONE) as tab:
        tab.get_by_text("Options").tap()
        tab.locator("#autoplay").tap()
        until_it_sounds(tab)
        sizes = "all => all.map(each => each.getBoundingClientRect()).map(box => Math.min(box.width, box.height))"
        assert (
            min(tab.locator(".line button, .verdicts button, footer button:visible, select").evaluate_all(sizes)) >= 44
        )
        assert min(tab.locator("sound-excerpt button, #autoplay").evaluate_all(sizes)) >= 30
        tab.get_by_text("Options").tap()
        for _ in range(3):
            box = tab.locator(".current").get_by_text("Accept").bounding_box()
            # Two clicks in the page's own time, since a busy machine could put a second between two real taps.
            tap = "document.elementFromPoint(x, y).dispatchEvent(new MouseEvent('click', { bubbles: true, detail: 1, clientX: x, clientY: y }))"  # noqa: E501
            tab.evaluate(f"({{ x, y }}) => {{ {tap}; {tap} }}", {"x": box["x"] + 20, "y": box["y"] + 20})
            tab.wait_for_timeout(PAUSE)
        assert judged(tab) == dict.fromkeys(range(3), "accepted")
        for name in ("Undo", "Help"):
            box = tab.get_by_role("button", name=name).bounding_box()
            tab.touchscreen.tap(box["x"] + 20, box["y"] + 20)
        assert len(judged(tab)) == 2
        tab.get_by_text("Close", exact=True).tap()
        tab.locator(".current .label").tap()
        tab.locator(".choices").get_by_text("gunshot").tap()
        assert texts(tab, ".label")[2] == "gunshot"
        assert fits_the_screen(tab)
