"""The page to listen to, in a browser."""

import re
import shutil

import numpy as np
import pytest
import soundfile
from aac_caption import Captioner, adapt, read_corpus, score_captions
from aac_caption.cli import main
from aac_caption.results.listening import ShownClip, write_page
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser):
    """Opens a page with no network. It must raise no error."""
    tab, errors = browser.new_page(offline=True), []
    tab.on("pageerror", lambda error: errors.append(error))
    yield lambda path: tab.goto(path.as_uri()) and tab
    tab.close()
    assert errors == []


@pytest.fixture(scope="module")
def wrecked(toy, generic, tmp_path_factory):
    """A tuning at a rate that changes the captions, on a corpus that has its audio too."""
    folder = tmp_path_factory.mktemp("listening")
    data = shutil.copy(toy.data, folder / "toy.csv")
    for index in range(13):
        soundfile.write(folder / f"toy-test-{index}.wav", 0.3 * np.sin(np.arange(80_000) * (0.1 + index / 20)), 8000)
    adapt(generic, data, folder / "tuned", toy.adapting(learning_rate=0.1))
    return folder


def test_a_runs_page_plays_its_domain_worst_first_with_captions_before_and_after(toy, generic, wrecked, opened):
    clips = [clip for clip in read_corpus(toy.data, audio=False).split("test") if clip.keywords[0] in ("dog", "bird")]
    before, after = (Captioner(run).caption([clip.name for clip in clips]) for run in (generic, wrecked / "tuned"))
    scores = score_captions(after, [clip.captions for clip in clips], "cider_d").per_clip["cider_d"]
    assert before != after
    assert len(set(scores)) > 1
    cards = opened(wrecked / "tuned/listen.html").locator(".card")
    expect(cards).to_have_count(7)
    for card, index in zip(cards.all(), np.argsort(scores, kind="stable"), strict=True):
        expect(card.locator("h2")).to_have_text(clips[index].name)
        expect(card.locator(".before")).to_contain_text(before[index])
        expect(card.locator(".caption")).to_contain_text(f"{after[index]} {scores[index]:.2f}")
        expect(card.locator(".reference")).to_have_text(list(clips[index].captions))
    cards.first.get_by_role("button").click()
    cards.page.wait_for_function("() => document.querySelector('sound-excerpt[playing]')?.audio.currentTime > 0.05")
    assert cards.first.locator("sound-excerpt").evaluate("player => player.audio.duration") == pytest.approx(
        10, abs=0.3
    )


def test_caption_writes_the_page_too_and_replaces_none_unasked(toy, wrecked, tmp_path, opened, capsys):
    unknown = shutil.copy(toy.test_files[0], tmp_path / "unknown.npy")
    arguments = ["caption", wrecked / "tuned", unknown, *toy.test_files[:3], "--references", wrecked / "toy.csv"]
    arguments = [*map(str, arguments), f"--page={tmp_path / 'a.html'}"]
    main(arguments)
    tab = opened(tmp_path / "a.html")
    assert [tab.locator(part).count() for part in (".card", ".before", "sound-excerpt", ".reference")] == [4, 4, 3, 6]
    expect(tab.locator("h2").last).to_have_text("unknown.wav")
    expect(tab.locator(".warning")).to_have_text("1 of 4 files match no one clip of the references.")
    with pytest.raises(SystemExit):
        main(arguments)
    assert "a.html exists" in capsys.readouterr().err


def test_users_text_stays_text_and_a_file_that_is_gone_is_named(tmp_path, opened):
    text = "<img src=x onerror=\"document.title='run'\"></script>"
    write_page(tmp_path / "a.html", "Captions", [ShownClip(text, tmp_path / "gone.wav", text, [text])], [text], None)
    tab = opened(tmp_path / "a.html")
    for part in ("h2", ".caption", ".reference"):
        expect(tab.locator(part)).to_have_text(text)
    expect(tab.locator(".card .warning")).to_contain_text("gone.wav")
    assert tab.title() == "Captions"


def test_of_many_clips_the_page_has_the_worst_and_the_best_and_says_so(tmp_path):
    clips = [ShownClip(f"clip {n}", None, f"sound{n}" if n % 2 else "nothing", [f"sound{n}"]) for n in range(100)]
    write_page(tmp_path / "a.html", "Captions", clips, [], None)
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert [int(n) % 2 for n in re.findall(r"<h2>clip (\d+)", page)] == [0] * 30 + [1] * 10
    assert "the worst 30 and the best 10" in page
