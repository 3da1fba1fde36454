import csv
import shutil
from dataclasses import asdict
from itertools import combinations
from pathlib import Path

import audiofeat
import numpy as np
import pytest
import soundfile
from conftest import write_tone
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls import InputError, cli, read_annotations, search
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.models.centres.tokeniser import Tokeniser
from sonar_cls.surveys.search import by_windows as survey
from sonar_cls.surveys.search.examples import Example, read_examples
from sonar_cls.surveys.search.scale import rate_for, window_for

# The log-mel statistics alone: a backbone of random weights confuses calls with knocks.
SPECTRA = "none"


@pytest.fixture(scope="module")
def truth(calls):
    return {entry.path: entry.events for entry in read_recordings(calls).entries}


def marks(path, truth, label, days, band=True):
    rows = [
        f"{Path(file).name},{e.start},{e.end},{label}" + f",{e.low},{e.high}" * band
        for file in sorted(truth)[days]
        for e in truth[file]
        if e.label == label
    ]
    path.write_text("\n".join(["file,start,end,label" + ",low_hz,high_hz" * band, *rows]))
    return path


def call_under(hit, truth):
    return next((e for e in truth[hit.path] if e.label == hit.label and e.start < hit.end and hit.start < e.end), None)


def test_marked_calls_find_the_others_once_each_and_are_flagged(calls, truth, tmp_path):
    hits = search(calls, marks(tmp_path / "marks.csv", truth, "upsweep", slice(2)), top=18, backbone=SPECTRA)
    found = [call_under(hit, truth) for hit in hits]
    assert len(set(found) - {None}) >= 16
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert not any(a.path == b.path and a.start < b.end and b.start < a.end for a, b in combinations(hits, 2))
    marked = [hit for hit, call in zip(hits, found, strict=True) if call and hit.path in sorted(truth)[:2]]
    assert [hit for hit in hits if hit.is_example] == marked != []


def test_a_second_search_with_other_marks_runs_no_backbone(calls, truth, whisper, tmp_path, monkeypatch):
    search(calls, marks(tmp_path / "first.csv", truth, "upsweep", slice(2)), backbone=whisper)
    monkeypatch.setattr(Tokeniser, "forward", None)
    assert len(search(calls, marks(tmp_path / "second.csv", truth, "upsweep", slice(2, 4)), backbone=whisper)) == 20


def test_reading_the_store_in_parts_changes_nothing(tones, whisper, monkeypatch):
    whole = search(tones, tones / "low" / "0.wav", backbone=whisper)
    monkeypatch.setattr(survey, "_WINDOWS_PER_PART", 4)
    assert search(tones, tones / "low" / "0.wav", backbone=whisper) == whole


def test_a_raven_table_of_another_recording_gives_the_top_of_each_label(calls, truth):
    hits = search(sorted(truth)[1:], sorted(calls.glob("*.txt"))[0], top=5, backbone=SPECTRA)
    assert sorted(hit.label for hit in hits) == ["upsweep"] * 5 + ["warble"] * 5
    assert sum(call_under(hit, truth) is not None for hit in hits) >= 8
    assert not any(hit.is_example for hit in hits)


def test_the_command_ranks_by_copied_clips_and_names_bad_files(tones, whisper, tmp_path, capsys):
    audio = shutil.copytree(tones, tmp_path / "audio")
    (audio / "text.wav").write_text("not audio")
    soundfile.write(audio / "nan.wav", np.full(48000, np.nan), 16000, "FLOAT")
    (tmp_path / "hum").mkdir()
    shutil.copy(audio / "middle" / "2.wav", tmp_path / "hum" / "mine.wav")
    out = audio / "hits.csv"
    options = ["--top", "6", "--out", str(out), "--backbone", whisper]
    cli.main(["search", str(audio), "--like", str(tmp_path / "hum"), *options])
    printed = capsys.readouterr()
    assert [printed.err.count(name) for name in ("text.wav", "nan.wav")] == [1, 1]
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert list(rows[0])[:5] == ["path", "start", "end", "label", "score"]
    assert {(row["path"], row["label"], row["is_example"]) for row in rows} == {
        (str(audio / "middle" / f"{take}.wav"), "hum", str(take == 2)) for take in range(6)
    }
    assert [event.score for event in read_annotations(out)] == [float(row["score"]) for row in rows]


def test_audio_that_is_nothing_like_the_example_is_still_ranked(tones):
    hits = search(tones / "low" / "0.wav", tones / "high" / "0.wav", backbone=SPECTRA)
    assert 0 < hits[0].score < 0.05


def test_a_sound_that_goes_on_is_one_hit(whisper, tmp_path):
    other, sought = (audiofeat.read_audio(write_tone(tmp_path / f"{hz}.wav", hz, 40)) for hz in (300, 1200))
    soundfile.write(tmp_path / "day.wav", np.r_[other, other, sought, other, other], 16000)
    hits = search(tmp_path / "day.wav", write_tone(tmp_path / "ship.wav", 1200, 6, seed=1), backbone=whisper)
    (strong,) = (asdict(hit) for hit in hits if hit.score > 0.5)
    assert (strong["start"], strong["end"]) == pytest.approx((80, 120), abs=5)  # a window
    assert strong["label"] == "ship"


@pytest.mark.parametrize(
    ("native", "hertz", "seconds", "rates"),
    [(48000, 200, 1.2, {2000, 4000}), (48000, 3000, 0.3, {16000}), (384_000, 60000, 0.02, {128_000, 256_000})],
)
@pytest.mark.parametrize("is_mark", [True, False])
def test_the_speed_follows_from_the_sound_when_no_band_is_marked(native, hertz, seconds, rates, is_mark, tmp_path):
    time = np.arange(round(3 * seconds * native)) / native - seconds
    call = np.sin(2 * np.pi * hertz * time * (0.6 + 0.2 * time / seconds)) * np.sin(np.pi * time / seconds) ** 2
    noise = np.random.default_rng(0).normal(0, 0.02, len(time))
    soundfile.write(path := tmp_path / "call.wav", noise + 0.1 * call * ((time > 0) & (time < seconds)), native)
    span = (seconds, 2 * seconds) if is_mark else (0, 3 * seconds)
    assert rate_for([Example(path, audiofeat.probe(path), "call", *span, is_mark)], native, None, None) in rates


@settings(max_examples=200, deadline=None, derandomize=True)
@given(seconds=st.floats(0, 1e4), share=st.floats(1e-3, 0.5), native=st.integers(100, 1_536_000))
def test_every_scale_is_on_the_ladder_and_fits_a_backbone(seconds, share, native):
    info = type("Info", (), {"sample_rate": native})
    examples = [Example(Path("a.wav"), info, "call", 0, seconds, True, 0, share * native)]
    rate = rate_for(examples, native, None, None)
    assert rate * window_for(examples, rate) in {2500 * 2**octave for octave in range(7)}
    assert rate >= 1.4 * share * native


def test_only_accepted_rows_of_a_review_are_examples(truth, tmp_path):
    file = min(truth)
    (table := tmp_path / "review.csv").write_text(
        f"path,start,end,label,decision\n{file},1,2,a,accepted\n{file},3,4,a,rejected\n{file},5,6,a,unsure\n"
    )
    assert [(str(each.path), each.start) for each in read_examples([table], [], None)[0]] == [(file, 1)]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("file,start,end\nelsewhere.wav,1,2\n", {}, "fits no recording"),
        ("file,start,end\n{},100,101\n", {}, "starts at 100 s"),
        ("file,start,end,label\n{},1,2,background\n", {}, "holds no example"),
        ("a,b\n1,2\n", {}, "not a table of events"),
        ("file,start,end\n{},1,2\n", {"top": 0}, "`top` must be"),
        ("file,start,end\n{},1,2\n", {"overwrite": True}, "one of this job's inputs"),
    ],
)
def test_bad_input_is_refused_and_loses_nothing(calls, truth, table, options, message, tmp_path):
    (path := tmp_path / "marks.csv").write_text(text := table.format(min(truth)))
    with pytest.raises(InputError, match=message):
        search(calls, path, path, **options)
    assert path.read_text() == text
