"""The workbench as a person uses it: a whole round in two engines, and the Listen screen's details in one."""

import re
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
import sonar_cls
import soundfile
from browsing import chromium, fits_the_screen
from firefox import firefox_tab
from sonar_cls.data.annotations.synthetic_calls import simulate_calls
from workbench_client import bare_copy, served
from workbench_user import User

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def client(calls, tmp_path):
    bare_copy(calls, tmp_path / "audio")
    with served(tmp_path / "audio", tmp_path / "project") as client:
        yield client


@contextmanager
def chromium_tab(browser, **device):
    """A script error, a breach of the page's policy or a request to anywhere else fails."""
    with browser.new_context(**device) as context:
        tab, faults = context.new_page(), []
        tab.on("pageerror", lambda error: faults.append(str(error)))
        tab.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        own = ("http://127.0.0.1:", "data:", "blob:")
        tab.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        yield tab
        assert faults == []


def listening(tab, client):
    tab.goto(client.url)
    (user := User(tab)).press("Start listening")
    user.view()
    return user


def boxes(client, user):
    user.sees("Saved", "#saved")
    return [[mark[name] for name in ("start", "end", "low", "high")] for mark in client.standing(1)]


@pytest.mark.parametrize("engine", ["chromium", "firefox"])
def test_five_boxes_and_a_round_of_judging_give_a_count_with_an_interval(engine, request, tmp_path):
    truth = bare_copy(simulate_calls(tmp_path / "calls", days=3, seconds=300, loudness=4), tmp_path / "audio")
    truth = {name: [call for call in calls if call.label == "upsweep"] for name, calls in truth.items()}

    def is_call(name, start, end):
        return any(min(end, call.end) - max(start, call.start) > 0.3 for call in truth[name])

    opened = (
        firefox_tab(tmp_path / "profile") if engine == "firefox" else chromium_tab(request.getfixturevalue("browser"))
    )
    with opened as tab, served(tmp_path / "audio", tmp_path / "project") as client:
        user = listening(tab, client)
        for turn, call in enumerate(next(iter(truth.values()))[:5]):
            user.box(call, None if turn else "upsweep")
        user.press("Find more like them")
        assert sum(user.judge(is_call, 8)) >= 6
        user.learn(1)
        user.press("Count")
        user.press("Judge the random sample")
        user.judge(is_call, 12)
        user.press("See the count")
        user.sees("95% interval", "h1.result")
        summary = user.text("h1.result")
        tab.evaluate("() => history.back()")
        user.sees("Judge them in order")
    events = sonar_cls.read_annotations(tmp_path / "project/surveys/model-1.csv")
    low, high = map(int, re.search(r"interval (\d+) to (\d+)", summary).groups())
    assert low <= sum(is_call(each.path.rpartition("/")[2], each.start, each.end) for each in events) <= high
    assert low < high
    assert low > 25


def test_boxes_are_drawn_moved_resized_deleted_and_brought_back_with_the_mouse(browser, client):
    with chromium_tab(browser) as tab:
        user = listening(tab, client)
        user.box(sonar_cls.Event(10, 15, "", 200, 400), MARKUP)
        near = {"abs": 0.1, "rel": 0.015}
        assert boxes(client, user) == [pytest.approx([10, 15, 200, 400], **near)]
        assert MARKUP in user.text(".panel")
        user.drag(user.point(12, 300), user.point(22, 500))
        user.drag(user.point(25, 500), user.point(30, 500))
        moved = pytest.approx([20, 30, 400, 600], **near)
        assert boxes(client, user) == [moved]
        user.drag(user.point(50, 100), user.point(45, 900))
        assert boxes(client, user) == [moved, pytest.approx([45, 50, 100, 900], **near)]
        user.drag(*[user.point(25, 500)] * 2)
        tab.keyboard.press("Delete")
        assert len(boxes(client, user)) == 1
        tab.keyboard.press("z")
        assert boxes(client, user)[0] == moved
        for screen in ("Model", "Recordings"):
            user.go(screen)
            assert tab.locator("main img").count() == 0


def test_the_keyboard_alone_zooms_boxes_plays_and_marks_a_stretch_as_heard(browser, client):
    with chromium_tab(browser) as tab:
        user = listening(tab, client)
        for key in ("+", "ArrowRight", "Shift+ArrowUp"):
            tab.keyboard.press(key)
        assert [user.view()[name] for name in ("start", "span", "low", "high")] == [22.5, 30, 0, 666.67]
        for key in ("b", "ArrowRight", "Shift+ArrowRight", "Enter", "x", "Enter", "h"):
            tab.keyboard.press(key)
        assert boxes(client, user) == [pytest.approx([37, 38.3, 222.22, 444.44], abs=0.01), [22.5, 52.5, None, None]]
        for key in ("+", "h"):
            tab.keyboard.press(key)
        assert [each[:2] for each in boxes(client, user)[1:]] == [[22.5, 30], [45, 52.5]]
        tab.keyboard.press("Escape")
        tab.keyboard.press("Space")
        user.sees("2× faster", ".play")  # noqa: RUF001
        user.until("() => location.hash.includes('span=15')")
        assert "token" not in tab.url
        tab.reload()
        assert [user.view()[name] for name in ("start", "span", "high")] == [30, 15, 666.67]


def test_calls_far_above_the_noise_keep_their_shades(browser, tmp_path):
    time, random = np.arange(120_000) / 2000, np.random.default_rng(0)
    louder = np.select([(time > 10) & (time < 14), (time > 30) & (time < 34)], [10 ** (40 / 20), 10 ** (55 / 20)], 1)
    (tmp_path / "audio").mkdir()
    soundfile.write(tmp_path / "audio/loud.wav", random.normal(0, 3e-4, len(time)) * louder, 2000)
    green = """([x, y]) => {
      const canvas = document.querySelector(".stage canvas"), box = canvas.getBoundingClientRect();
      const { data } = canvas.getContext("2d").getImageData(x - box.x, y - box.y, 30, 100);
      return data.filter((_, index) => index % 4 === 1).reduce((sum, part) => sum + part) / 3000;
    }"""
    with served(tmp_path / "audio", tmp_path / "project") as client, chromium_tab(browser) as tab:
        user = listening(tab, client)
        noise, loud, loudest = (tab.evaluate(green, user.point(seconds, 700)) for seconds in (20, 11, 31))
    assert noise + 50 < loud < loudest - 30


def test_on_a_phone_one_finger_draws_and_two_zoom(browser, client):
    with chromium_tab(browser, viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True) as tab:
        user, screen = listening(tab, client), tab.context.new_cdp_session(tab)

        def swipe(*paths):
            for kind, end in (("touchStart", 0), ("touchMove", 1), ("touchEnd", None)):
                points = [] if end is None else [{"x": e[end][0], "y": e[end][1], "id": n} for n, e in enumerate(paths)]
                screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
                tab.wait_for_timeout(200)  # After a flick, Chromium takes the next tap as a stop.

        swipe([user.point(10, 500), user.point(5, 500)], [user.point(20, 500), user.point(25, 500)])
        assert (user.view()["start"], user.view()["span"]) == pytest.approx((7.5, 15), abs=0.3)
        swipe([user.point(10, 600), user.point(20, 300)])
        tab.locator("dialog input").fill("grunt")
        tab.locator("dialog .new").tap()
        assert boxes(client, user) == [pytest.approx([10, 20, 300, 600], rel=0.02)]
        assert min(each.bounding_box()["height"] for each in tab.locator("main button:visible").all()) >= 44
        for name in ("Listen", "Model", "Counts", "Recordings"):
            user.go(name)
            assert fits_the_screen(tab), name


def test_a_lost_server_is_shown_and_the_waiting_mark_is_saved_when_it_is_back(browser, calls, tmp_path):
    bare_copy(calls, tmp_path / "audio")
    with chromium_tab(browser) as tab:
        with served(tmp_path / "audio", tmp_path / "project") as client:
            user = listening(tab, client)
            user.box(sonar_cls.Event(10, 15, "", 200, 400), "call")
        user.drag(user.point(30, 200), user.point(35, 400))
        user.sees("are not saved. The workbench is not answering.", "#problem")
        assert user.text("#saved") == "Not saved"
        with served(tmp_path / "project", port=urlsplit(client.url).port) as client:
            tab.context.new_page().goto(client.url)
            tab.bring_to_front()
            assert [round(each[0]) for each in boxes(client, user)] == [10, 30]
            assert tab.locator("#problem").is_hidden()


def test_a_second_tab_sees_the_first_ones_boxes_and_a_vanished_recording_is_said(browser, client, tmp_path):
    with chromium_tab(browser) as tab:
        user, other = listening(tab, client), listening(tab.context.new_page(), client)
        other.box(sonar_cls.Event(10, 15, "", 200, 400), "grunt")
        tab.bring_to_front()
        user.until("() => document.querySelector('.panel .group:not([hidden])') !== null")
        tab.keyboard.press("n")
        user.sees("grunt box", ".panel")
        next((tmp_path / "audio").glob("*0501*")).unlink()
        tab.keyboard.press("+")
        user.sees("Its marks are kept.", ".remark")


def test_a_verdict_on_another_reviewers_sound_leaves_theirs_and_shows_the_dispute(browser, client):
    client.mark(1, 10, 12, kind="verdict", verdict="accepted", reviewer="B")
    with chromium_tab(browser) as tab:
        tab.goto(f"{client.url}#/listen?id=1&from=10&to=12")
        (user := User(tab)).sees("peak at", ".panel")
        place = tab.get_by_role("button", name="Reject").bounding_box()["x"]
        user.press("Reject")
        user.sees("B judged the sound at 10.0 s", "#notice")
        user.sees("but reviewers disagree", ".panel")
        assert [mark["verdict"] for mark in client.standing(1)] == ["accepted", "rejected"]
        tab.get_by_text("Find more like them").wait_for(state="hidden")
        assert tab.get_by_role("button", name="Reject").bounding_box()["x"] == pytest.approx(place, abs=1)
        user.press("Take back")
        user.sees("Saved", "#saved")
        assert [mark["reviewer"] for mark in client.standing(1)] == ["B"]


def test_a_press_counts_though_the_server_changes_the_sound_before_the_release(browser, client):
    client.mark(1, 10, 12, kind="verdict", verdict="accepted", reviewer="B")
    with chromium_tab(browser) as tab:
        tab.goto(f"{client.url}#/listen?id=1&from=10&to=12")
        (user := User(tab)).sees("peak at", ".panel")
        user.hold("Reject")
        client.mark(1, 10, 12, kind="verdict", verdict="rejected", reviewer="B", seen=client.standing(1)[0]["row"])
        user.sees("rejected by B", ".panel")
        tab.mouse.up()
        user.sees("Saved", "#saved")
        assert [mark["verdict"] for mark in client.standing(1)] == ["rejected", "rejected"]


def test_a_card_is_saved_only_once_it_is_and_a_failure_loses_no_verdict(browser, client):
    for start in (10, 20, 30):
        client.mark(1, start, kind="verdict", verdict="unsure", reviewer=client.ask("status")["reviewer"])
    with chromium_tab(browser) as tab:
        tab.route("**/api/marks?", lambda route: route.fulfill(status=507, body="The disk is full."))
        tab.goto(f"{client.url}#/review?queue=judged")
        (user := User(tab)).until("() => document.querySelector('article.current:focus') !== null")
        tab.keyboard.type("ar")
        user.sees("are not saved. The disk is full.", "#problem")
        user.until("() => document.querySelectorAll('.saving[data-state=\"not saved\"]').length === 2")
        assert {mark["verdict"] for mark in client.standing(1)} == {"unsure"}
        tab.unroute("**/api/marks?")
        user.sees("Saved", "#saved")
        assert tab.locator(".saving").all_inner_texts() == ["saved", "saved", ""]
        assert sorted(mark["verdict"] for mark in client.standing(1)) == ["accepted", "rejected", "unsure"]


def test_a_card_says_what_it_waits_for_and_a_closed_deck_takes_no_key(browser, client):
    client.mark(1, 10, kind="verdict", verdict="unsure", reviewer=client.ask("status")["reviewer"])
    with chromium_tab(browser) as tab:
        held = []
        tab.route("**/excerpt?*", lambda route: route.fulfill(status=422, body="it is gone"))
        tab.route("**/api/marks?", lambda route: held.append(route))
        tab.goto(f"{client.url}#/review?queue=judged")
        (user := User(tab)).sees("Cannot be shown: it is gone", ".sound .warning")
        tab.keyboard.press("a")
        for _ in range(1200):
            if held:
                break
            tab.wait_for_timeout(50)
        assert tab.locator(".saving").all_inner_texts() == ["saving"]
        held[0].continue_()
        user.sees("Saved", "#saved")
        user.go("Recordings")
        tab.keyboard.press("z")
        assert (user.text("#saved"), len(held)) == ("Saved", 1)
        assert [mark["verdict"] for mark in client.standing(1)] == ["accepted"]
