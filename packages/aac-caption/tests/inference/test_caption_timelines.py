"""Arrays, long recordings and what is written of them, with a run that tells a hum from a whistle."""

import csv
import re
import shutil
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from aac_caption import (
    AdaptSettings,
    Architecture,
    Captioner,
    Decoding,
    InputError,
    ScoredCaption,
    TrainSettings,
    adapt,
    train,
)
from aac_caption.cli import main
from aac_caption.results.timelines import clock
from aac_caption.runs import run_folder
from audiofeat import AudioError, EncoderSettings
from audiofeat.encoders.waveform import touching_windows
from audiofeat.testing import write_tiny_backbone, write_tiny_whisper
from hypothesis import given, settings
from hypothesis import strategies as st

HUM, WHISTLE = "an engine hums", "someone whistles"
RATE = 16000


def sound(caption, seconds=1.0, rate=RATE, seed=0):
    times = np.arange(round(seconds * rate)) / rate
    noise = np.random.default_rng(seed).normal(0, 0.01, len(times))
    return (0.3 * np.sin(2 * np.pi * {HUM: 200, WHISTLE: 3000}[caption] * times) + noise).astype(np.float32)


def command(*arguments):
    main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    """The audio is apart from the captions, one test clip is a training clip as FLAC, and one file is cut short."""
    folder = tmp_path_factory.mktemp("tones")
    (audio := folder / "elsewhere").mkdir()
    rows = ["file_name,split,caption"]
    for index, split in enumerate(["train"] * 12 + ["validation"] * 2 + ["test"] * 2):
        caption, name = (HUM, WHISTLE)[index % 2], f"{index}.{'flac' if index == 14 else 'wav'}"
        soundfile.write(
            audio / name, (sound(caption, seed=index % 14 + 14 * (index == 15)) * 2**15).astype(np.int16), RATE
        )
        rows.append(f"{name},{split},{caption}")
    (audio / "3.wav").write_bytes((audio / "3.wav").read_bytes()[:-2000])
    (folder / "tones.csv").write_text("\n".join(rows))
    encoder = EncoderSettings(f"{write_tiny_whisper(folder / 'whisper')}:1+{write_tiny_backbone(folder / 'ast')}")
    model, decoding = Architecture(width=32, decoder_layers=1, heads=2), Decoding(min_tokens=1, max_tokens=6)
    changes = {"epochs": 60, "validate_every": 100, "learning_rate": 5e-3, "dropout": 0.0, "audio": str(audio)}
    asked = TrainSettings.from_preset("small", encoder=encoder, model=model, decoding=decoding, **changes)
    metrics = train(folder / "tones.csv", folder / "run", asked)
    soundfile.write(folder / "long.wav", np.concatenate([sound(HUM, 3), sound(WHISTLE, 2), sound(HUM, 1.25)]), RATE)
    return SimpleNamespace(
        folder=folder,
        run=folder / "run",
        long=folder / "long.wav",
        notes=" ".join(metrics["notes"]),
        captioner=Captioner(folder / "run"),
    )


def test_a_runs_notes_name_audio_in_two_splits_and_a_file_cut_short(tones):
    assert "1 of 12 train clips are copies" in tones.notes
    assert "'0.wav' is '14.flac' of test" in tones.notes
    assert "3.wav" in tones.notes


def test_caption_says_that_a_file_is_cut_short(tones, capsys):
    command("caption", tones.run, tones.folder / "elsewhere/3.wav")
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("3.wav")) == (f"3.wav: {WHISTLE}\n", 1)


def test_adapt_and_evaluate_remember_where_the_audio_is(tones, tmp_path):
    subset = shutil.copy(tones.folder / "tones.csv", tmp_path / "subset.csv")
    assert adapt(tones.run, subset, tmp_path / "tuned", AdaptSettings(epochs=1))["clips"]["train"] == 11
    assert run_folder(tmp_path / "tuned").config()["audio"] == str(tones.folder / "elsewhere")
    assert tones.captioner.evaluate(tones.folder / "tones.csv")[0] == {"14.flac": HUM, "15.wav": WHISTLE}


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        lambda samples: torch.tensor(samples, dtype=torch.float64, requires_grad=True)[None],
        lambda samples: np.stack([samples, samples], axis=1) + 0.2,
        lambda samples: (samples * 2**15).astype(np.int16),
    ],
)
@pytest.mark.parametrize("rate", [RATE, 44100])
def test_an_array_or_tensor_is_captioned_as_its_file_is(tones, tmp_path, form, rate):
    for caption in (HUM, WHISTLE):
        soundfile.write(tmp_path / "a.wav", samples := sound(caption, rate=rate), rate, "FLOAT")
        (best,), (expected,) = (
            tones.captioner.n_best(form(samples), 1, sample_rate=rate),
            tones.captioner.n_best(tmp_path / "a.wav", 1),
        )
        assert best == (caption, pytest.approx(expected.score, abs=2e-3))


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        (np.ones(100), None, "needs its sample_rate"),
        (np.full(100, np.nan), RATE, "NaN"),
        (np.zeros(0), RATE, "expected a path or an array"),
        (None, RATE, "got NoneType"),
        (np.ones((2, 2, 100)), RATE, "got shape"),
        (np.stack([sound(HUM), -sound(HUM)]), RATE, "channels cancel"),
    ],
)
def test_an_array_that_is_no_audio_is_refused_plainly(tones, audio, rate, message):
    with pytest.raises(AudioError, match=message):
        tones.captioner(audio, sample_rate=rate)


def test_a_run_on_precomputed_embeddings_takes_them_as_an_array_and_has_no_timeline(toy, generic):
    captioner = Captioner(generic)
    assert captioner(np.load(toy.test_files[0])) == "a dog barks and then a bird sings"
    with pytest.raises(AudioError, match="reads no audio"):
        captioner.timeline(toy.test_files[0], 10)
    with pytest.raises(InputError, match="give a list"):
        captioner.caption(toy.test_files[0])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.csv",
            f"file_name,start,end,caption_predicted\nlong.wav,0.0,3.0,{HUM}\nlong.wav,3.0,5.0,{WHISTLE}\nlong.wav,5.0,6.25,{HUM}\n",
        ),
        ("a.txt", f"0.000000\t3.000000\t{HUM}\n3.000000\t5.000000\t{WHISTLE}\n5.000000\t6.250000\t{HUM}\n"),
        (
            "a.VTT",
            f"WEBVTT\n\n00:00:00.000 --> 00:00:03.000\n{HUM}\n\n00:00:03.000 --> 00:00:05.000\n{WHISTLE}\n\n"
            f"00:00:05.000 --> 00:00:06.250\n{HUM}\n",
        ),
    ],
)
def test_windows_give_each_sound_its_time_with_repeats_joined(tones, tmp_path, name, text):
    command("caption", tones.run, tones.long, "--window_seconds", 1, "--out", tmp_path / name)
    assert (tmp_path / name).read_text(encoding="utf-8-sig") == text


def test_the_page_of_a_long_recording_has_a_card_for_each_caption(tones, tmp_path):
    command("caption", tones.run, tones.long, "--window_seconds", 1, "--page", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert re.findall(r"data-view='\[([\d.]+), ([\d.]+),", page) == [("0.0", "3.0"), ("3.0", "5.0"), ("5.0", "6.25")]


def test_a_long_file_gets_windows_with_no_option(tones, tmp_path, capsys):
    command("caption", tones.run, tones.folder / "elsewhere/1.wav", tones.long, "--out", tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1:] == [
        *(f"1.wav,0.0,1.0,{WHISTLE}", f"long.wav,0.0,3.0,{HUM}"),
        *(f"long.wav,3.0,5.0,{WHISTLE}", f"long.wav,5.0,6.25,{HUM}"),
    ]
    assert "1 file(s) are far longer than the training clips, so each 1 s" in capsys.readouterr().err
    assert tones.captioner(tones.long) == f"{HUM}; {WHISTLE}"
    assert tones.captioner.n_best(tones.long)[0].caption == f"{HUM}; {WHISTLE}"
    command("caption", tones.run, tones.long, "--window_seconds", 0)
    assert capsys.readouterr().out in (f"long.wav: {HUM}\n", f"long.wav: {WHISTLE}\n")


def test_a_run_listens_only_to_the_band_that_it_was_trained_on(tones, tmp_path):
    for index in range(4):
        soundfile.write(tmp_path / f"{index}.wav", sound(HUM, rate=8000, seed=index), 8000)
    rows = (f"{index}.wav,{'train' if index < 2 else 'val'},{HUM}\n" for index in range(4))
    (tmp_path / "slow.csv").write_text("file_name,split,caption\n" + "".join(rows))
    encoder = EncoderSettings(f"{tones.folder / 'whisper'}:1")
    asked = TrainSettings(encoder=encoder, model=Architecture(width=32, decoder_layers=1), epochs=1)
    train(tmp_path / "slow.csv", tmp_path / "run", replace(asked, decoding=Decoding(max_tokens=4)))
    captioner, plain = Captioner(tmp_path / "run"), sound(HUM, rate=48000)
    high = np.hanning(48000) * 0.5 * np.sin(2 * np.pi * 6000 * np.arange(48000) / 48000)
    heard, above, within = (
        captioner._heard(captioner._model, plain + more, 48000, True) for more in (0, high, sound(WHISTLE, rate=48000))
    )
    assert (above - heard).norm() < 0.01 * (within - heard).norm()


def test_a_dead_recorder_a_dropout_and_a_stub_get_no_caption(tones, tmp_path):
    for samples in (np.zeros(RATE), np.full(RATE, 0.1), sound(HUM, 0.1)):
        soundfile.write(tmp_path / "a.wav", samples, RATE)
        assert tones.captioner(tmp_path / "a.wav") == tones.captioner(samples, sample_rate=RATE) == "no signal"
    soundfile.write(tmp_path / "a.wav", np.concatenate([sound(HUM), np.zeros(2 * RATE), sound(WHISTLE)]), RATE)
    assert list(tones.captioner.timeline(tmp_path / "a.wav")) == [(0, 1, HUM), (1, 3, "no signal"), (3, 4, WHISTLE)]


def test_a_mixed_corpus_finds_its_audio_under_audio_or_where_the_run_had_it(tones, tmp_path):
    (tmp_path / "two.csv").write_text(f"file_name,caption\n2.wav,{HUM}\n5.wav,{WHISTLE}\n")
    audio = str(tones.folder / "elsewhere")
    settings = AdaptSettings(epochs=1, mix=(str(tmp_path / "two.csv"),), audio=audio)
    assert adapt(tones.run, tones.folder / "tones.csv", tmp_path / "a", settings, test=False)["clips"]["train"] == 13
    for index in range(3):
        soundfile.write(tmp_path / f"new-{index}.wav", sound(HUM, seed=50 + index), RATE)
    rows = (f"new-{index}.wav,{split},{HUM}\n" for index, split in enumerate(["train", "val", "val"]))
    (tmp_path / "new.csv").write_text("file_name,split,caption\n" + "".join(rows))
    settings = AdaptSettings(epochs=1, mix=(str(tones.folder / "tones.csv"),))
    assert adapt(tones.run, tmp_path / "new.csv", tmp_path / "b", settings)["clips"]["train"] == 1 + 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--window_seconds", 0.01], "from 0.1 to 600"),
        (["--window_seconds", 1, "--n_best", 2], "whole files"),
        (["--n_best", 0], "from 1 to 64"),
        (["--out", "a.vtt", "--n_best", 2], "WebVTT needs"),
        (["--window_seconds", 1, "--out", "a.txt"], "one recording, not 16"),
    ],
)
def test_options_that_cannot_work_are_refused(tones, tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        command("caption", tones.run, tones.folder / "elsewhere", *options)
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_a_longer_recording_takes_no_more_memory(tones, tmp_path):
    peaks = []
    for seconds in (150, 450):
        soundfile.write(tmp_path / "a.wav", sound(HUM, seconds), RATE)
        tracemalloc.start()
        assert list(tones.captioner.timeline(tmp_path / "a.wav", 2))[-1].end == seconds
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 300 * RATE  # A quarter of what the further samples take.


@settings(derandomize=True, max_examples=60)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(1, 30))
def test_windows_hold_every_sample_once_however_it_arrives(sizes, length):
    samples = np.arange(sum(sizes), dtype=np.float32)
    *whole, last = touching_windows(np.split(samples, np.cumsum(sizes)[:-1]), length)
    np.testing.assert_array_equal(np.concatenate([*whole, last]), samples)
    assert all(len(window) == length for window in whole)
    assert min(length / 2, len(samples)) <= len(last) < 1.5 * length


def test_a_clock_carries_its_rounding():
    assert clock(3599.9996) == "01:00:00.000"


def test_the_n_best_begin_with_the_caption_and_are_filed_under_the_clips_name(toy, generic, tmp_path):
    unseen = shutil.copy(toy.test_files[0], tmp_path / "unseen.npy")
    command("caption", generic, toy.test_files[0], unseen, "--n_best", 3, "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(row["file_name"], row["rank"]) for row in rows] == [
        (name, rank) for name in ("toy-test-0.wav", "unseen.wav") for rank in "123"
    ]
    assert rows[0]["caption_predicted"] == "a dog barks and then a bird sings"
    assert len({row["caption_predicted"] for row in rows}) == 3
    assert 0 > float(rows[0]["score"]) > float(rows[1]["score"]) > float(rows[2]["score"])


def test_draws_rank_the_same_beams_by_agreement(toy, generic):
    plain, drawing = Captioner(generic), Captioner(generic, decoding={"draws": 16})
    likeliest, agreeing = (each.n_best(toy.test_files[0]) for each in (plain, drawing))
    assert {each.caption for each in agreeing} == {each.caption for each in likeliest}
    assert agreeing[0].caption == "a dog barks and then a bird sings"
    assert 10 >= agreeing[0].score > agreeing[-1].score >= 0
    with pytest.raises(InputError, match="draws must be from 0 to 128"):
        Captioner(generic, decoding={"draws": 129})


def test_a_run_keeps_its_draws_and_reports_with_them_but_draws_none_between_epochs(toy, tmp_path, monkeypatch):
    monkeypatch.setattr("aac_caption.model.caption_model.by_agreement", lambda *_: [ScoredCaption("xylophone", 1)])
    metrics = train(toy.data, tmp_path, toy.settings(epochs=4, decoding=Decoding(max_tokens=10, draws=2)))
    assert Captioner(tmp_path)(toy.test_files[0]) == "xylophone"
    assert metrics["validation"]["cider_d"] == 0
    with (tmp_path / "curves.csv").open(encoding="utf-8-sig") as file:
        assert max(float(row["validation_cider_d"]) for row in csv.DictReader(file)) > 0.1
