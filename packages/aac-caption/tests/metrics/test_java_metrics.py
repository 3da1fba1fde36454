import os

import numpy as np
import pytest
from aac_caption import score_captions, unavailable_metrics
from aac_caption.metrics import meteor, spice

HOSTILE = ["a dog\rbarks ||| a\ncat ||| EVAL", "", 'caf\u00e9 "\\ \u72d7']


@pytest.fixture
def moved_tools(fetched, tmp_path, monkeypatch):
    """The fetched tools under an awkward path, with no parses cached, and Java options meant for something else."""

    def move(metric):
        original = fetched(metric)
        folder = tmp_path / "my tools"
        folder.mkdir()
        for bundle in (meteor.JAR, spice.JARS, spice.CORENLP, spice.NASHORN):
            (folder / bundle.name).symlink_to(original / bundle.name)
        monkeypatch.setenv("AAC_CAPTION_TOOLS", os.fspath(folder))
        monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Xmx16m -verbose:gc -XX:+UseG1GC -Duser.language=de")
        return folder

    return move


@pytest.fixture
def fake_java(tmp_path, monkeypatch):
    def install(script):
        program = tmp_path / "jdk/bin/java"
        program.parent.mkdir(parents=True)
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        monkeypatch.setenv("JAVA_HOME", os.fspath(tmp_path / "jdk"))

    return install


def test_meteor_reproduces_the_published_scores_behind_captions_that_break_other_tools(golden, moved_tools):
    moved_tools("meteor")
    # A whole match, which the jar pools in a way of its own, a partial one and none.
    candidates = ["rain falls", "a dog barked loudly at the automobile", "wind", *HOSTILE]
    references = [["rain falls"], ["the car passes and a dog barks", "dogs"], ["a bell rings"]]
    references += [["a cat ||| meows\r"]] * len(HOSTILE)
    scores = score_captions(candidates + golden.candidates, references + golden.references, "meteor")
    np.testing.assert_allclose(scores.per_clip["meteor"][6:], golden.per_clip["meteor"], rtol=0, atol=1e-6)
    clip = np.arange(6 + len(golden.candidates))
    first_three, published = scores.resampled(np.array([clip < 3, clip >= 6]))["meteor"]
    assert published == pytest.approx(golden.corpus["meteor"], abs=1e-9)
    assert first_three == pytest.approx(0.29566644748369797, abs=1e-9)  # from pycocoevalcap 1.2


def test_spice_reproduces_published_clips_behind_captions_that_break_other_tools(golden, moved_tools, caplog):
    folder = moved_tools("spice")
    references = [["a cat ||| meows\r"]] * len(HOSTILE) + golden.references[:24]
    scores = score_captions(HOSTILE + golden.candidates[:24], references, "spice,cider_d,spider")
    np.testing.assert_allclose(scores.per_clip["spice"][3:], golden.per_clip["spice"][:24], rtol=0, atol=1e-6)
    assert scores.corpus["spider"] == pytest.approx((scores.corpus["spice"] + scores.corpus["cider_d"]) / 2)
    assert (folder / "spice-parses").is_dir() is (os.uname().machine == "x86_64")
    assert "without its cache" not in caplog.text


@pytest.mark.skipif(not os.environ.get("AAC_CAPTION_FULL_SPICE"), reason="takes minutes: set AAC_CAPTION_FULL_SPICE=1")
def test_spice_and_spider_reproduce_every_published_score(golden, fetched):
    fetched("spider")
    scores = score_captions(golden.candidates, golden.references, "spice,spider")
    for name in ("spice", "spider"):
        assert scores.corpus[name] == pytest.approx(golden.corpus[name], abs=1e-9)
        np.testing.assert_allclose(scores.per_clip[name], golden.per_clip[name], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (None, "Java was not found"),
        ("echo 'java version \"1.7.0_80\"' >&2", "is Java 7"),
        ("echo 'Unable to locate a Java Runtime.' >&2; exit 1", "Unable to locate"),
    ],
)
def test_a_missing_or_wrong_java_is_known_beforehand_and_the_other_metrics_survive(
    script, reason, fake_java, monkeypatch
):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    if script:
        fake_java(script)
    unavailable = unavailable_metrics("meteor,spider,rouge_l")
    assert list(unavailable) == ["meteor", "spider"]
    assert all(reason in text and "Install Java" in text for text in unavailable.values())
    scores = score_captions(["a dog"], [["a dog"]], "meteor,spider,rouge_l")
    assert (scores.corpus, scores.unavailable) == ({"rouge_l": 1}, unavailable)


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [("echo 'java.lang.OutOfMemoryError: heap' >&2; exit 1", "OutOfMemoryError"), ("echo 1.0", "did not answer")],
)
def test_a_tool_that_fails_while_running_is_reported_and_not_scored(
    behaviour, reason, fake_java, monkeypatch, tmp_path
):
    fake_java(f'if [ "$1" = -version ]; then echo \'openjdk version "21.0.1"\' >&2; else {behaviour}; fi')
    monkeypatch.setenv("AAC_CAPTION_TOOLS", os.fspath(tmp_path))
    meteor.JAR.folder.mkdir()
    monkeypatch.setattr(type(meteor.JAR), "problem", lambda bundle: None)
    scores = score_captions(["a dog"], [["a dog"]], "meteor,rouge_l")
    assert scores.corpus == {"rouge_l": 1}
    assert reason in scores.unavailable["meteor"]


def test_spice_refuses_a_caption_that_it_would_take_hours_to_parse(fake_java, monkeypatch):
    fake_java("echo 'openjdk version \"21\"' >&2")
    monkeypatch.setattr(type(spice.JARS), "problem", lambda bundle: None)
    scores = score_captions(["rain", "dog " * 151], [["rain"], ["a dog"]], "spider")
    assert "Clip 1 has a caption of 151 words" in scores.unavailable["spider"]


def test_spice_goes_on_without_a_cache_that_it_cannot_use(fake_java, monkeypatch, tmp_path):
    fake_java(
        'case "$*" in -version) echo \'openjdk version "21"\' >&2;; *" -cache "*) exit 1;;'
        """ *) echo '[{"image_id": 0, "scores": {"All": {"f": 0.25}}}]' > out.json;; esac"""
    )
    monkeypatch.setenv("AAC_CAPTION_TOOLS", os.fspath(tmp_path))
    monkeypatch.setattr(type(spice.JARS), "problem", lambda bundle: None)
    assert score_captions(["rain"], [["rain"]], "spice").corpus == {"spice": 0.25}
