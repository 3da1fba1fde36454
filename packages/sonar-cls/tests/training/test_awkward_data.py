"""Data that is too little, too uniform or partly unreadable."""

import csv
import json
from dataclasses import replace

import audiofeat
import numpy as np
import pytest
import soundfile
from conftest import write_tones
from sonar_cls import Detector, InputError, SplitSettings, lightning_modules, train
from sonar_cls.cli import main
from sonar_cls.cli.terminal import results_text
from sonar_cls.models.decisions import Decisions

RATE = 2000
CALLS = [(2, 3, "call"), (7, 8, "call")]


def annotated(folder, recordings, seconds=12, decisions=False):
    """Each recording is a list of (start, end, label), with the decision after them if there are decisions."""
    folder.mkdir()
    rows = ["path,start,end,label" + ",decision" * decisions]
    for number, events in enumerate(recordings):
        samples = np.random.default_rng(number).normal(0, 0.01, seconds * RATE)
        for start, end, label, *decision in events:
            if decision != ["rejected"]:
                frequency = 200 if label == "call" else 700
                samples[start * RATE : end * RATE] += 0.3 * np.sin(
                    2 * np.pi * frequency * np.arange((end - start) * RATE) / RATE
                )
            rows.append(",".join(map(str, [f"{number}.wav", start, end, label, *decision])))
        soundfile.write(folder / f"{number}.wav", samples, RATE)
    (folder / "events.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture
def brief(detecting):
    return replace(detecting, epochs=1, sample_rate=RATE, segment_seconds=1)


def test_one_event_is_too_few_for_a_tuning_but_not_for_auto(brief, tmp_path):
    data = annotated(tmp_path / "data", [[(0, 1, "call")]])
    with pytest.raises(InputError, match="too few labelled sounds"):
        train(data, tmp_path / "tuned", replace(brief, method="lora"))
    assert "threshold of call is a guess" in results_text(train(data, tmp_path / "run", replace(brief, method="auto")))


@pytest.mark.parametrize("holder", range(3))
def test_a_tuning_learns_a_class_that_is_in_one_recording_only(brief, tmp_path, holder):
    data = annotated(tmp_path / "data", [CALLS + [(10, 11, "rare")] * (each == holder) for each in range(3)])
    metrics = train(data, tmp_path / "run", replace(brief, method="lora"))
    assert {name: each["events"] for name, each in metrics["validation"]["classes"].items()} == {"call": 2, "rare": 0}
    assert "rare" in Decisions.load(tmp_path / "run" / "detector.json").guessed


def test_a_class_that_one_training_recording_holds_gets_a_cross_validated_threshold(brief, tmp_path):
    rare = [(start, start + 1, "rare") for start in range(11, 58, 6)]
    data = annotated(tmp_path / "data", [CALLS + rare, *[CALLS] * 5], seconds=60)
    (split := tmp_path / "split.csv").write_text(
        "name,split\n0.wav,train\n1.wav,train\n2.wav,train\n3.wav,validation\n4.wav,validation\n5.wav,test\n"
    )
    metrics = train(data, tmp_path / "run", replace(brief, backbone="none", split=SplitSettings(file=str(split))))
    assert Decisions.load(tmp_path / "run" / "detector.json").guessed == []
    assert [metrics["validation"]["classes"]["rare"][count] for count in ("events", "hits")] == [8, 8]
    assert [event.label for event in Detector(tmp_path / "run").detect(data / "0.wav")].count("rare") == 8


def test_a_review_of_the_test_part_is_scored_beside_the_first_labels(brief, tmp_path):
    data, settings = annotated(tmp_path / "data", [CALLS] * 10), replace(brief, backbone="none")
    first = train(data, tmp_path / "first", settings)
    with (tmp_path / "first" / "split.csv").open(newline="", encoding="utf-8-sig") as file:
        tested = [row["name"] for row in csv.DictReader(file) if row["split"] == "test"]
    rows = [f"{name},{start},{end},call,rejected" for name in tested for start, end, _ in CALLS[:1]]
    (data / "review-decisions.csv").write_text("\n".join(["path,start,end,label,decision", *rows]))
    second = train(data, tmp_path / "second", settings)
    assert "test_on_first_labels" not in first
    assert [second[part]["events"] for part in ("test", "test_on_first_labels")] == [len(tested), 2 * len(tested)]
    assert second["test_on_first_labels"]["average_precision"] == first["test"]["average_precision"] == 1


@pytest.mark.parametrize("method", ["auto", "linear"])
def test_the_time_after_a_recorder_dies_is_not_counted_as_tested(brief, tmp_path, method):
    data = annotated(tmp_path / "data", [CALLS] * 10, seconds=36)
    for path in data.glob("*.wav"):
        soundfile.write(path, soundfile.read(path)[0] * (np.arange(36 * RATE) < 12 * RATE), RATE)
    metrics = train(data, tmp_path / "run", replace(brief, method=method, backbone="none"))
    assert 3600 * metrics["test"]["hours"] == pytest.approx(2 * 12, abs=2)
    assert any("with no signal, in 0.wav" in note for note in metrics["notes"])


def test_silent_segments_are_not_scored_unless_silence_is_a_class(quick, tmp_path):
    data, settings = write_tones(tmp_path / "data"), replace(quick, method="linear", backbone="none", bands=128)
    for path in data.glob("low/*.wav"):
        soundfile.write(path, soundfile.read(path)[0] * (np.arange(48000) < 16000), 16000)
    assert np.sum(train(data, tmp_path / "run", settings)["test"]["confusion"], axis=1).tolist() == [3, 1, 3]
    for seconds, path in enumerate(data.glob("low/*.wav"), 3):
        soundfile.write(path, np.zeros(16000 * seconds), 16000)
    assert train(data, tmp_path / "silence", settings)["test"]["recall"]["low"] == 1


def test_a_class_that_the_test_part_lacks_is_named(brief, tmp_path):
    data = annotated(tmp_path / "data", [[*CALLS, (10, 11, "rare")], CALLS, CALLS])
    (split := tmp_path / "split.csv").write_text("name,split\n0.wav,train\n1.wav,train\n2.wav,test\n")
    metrics = train(data, tmp_path / "run", replace(brief, split=SplitSettings(file=str(split))))
    assert "The test part has no event of rare" in results_text(metrics)
    assert "The threshold of rare is a guess" in results_text(metrics)


@pytest.mark.parametrize("method", ["auto", "linear"])
def test_events_with_nothing_to_tell_them_from_are_refused(brief, tmp_path, method):
    data = annotated(tmp_path / "data", [[(0, 12, "call")]] * 3)
    with pytest.raises(InputError, match="without call, so a detector would fire everywhere"):
        train(data, tmp_path / "run", replace(brief, method=method))


def test_rejections_are_enough_to_tell_events_from(brief, tmp_path):
    events = [(2, 3, "call", "accepted"), (7, 8, "call", "rejected")]
    data = annotated(tmp_path / "data", [events] * 4, decisions=True)
    text = results_text(train(data, tmp_path / "run", replace(brief, backbone="none")))
    assert text.startswith("Found 4 of 4 calls and missed 0; none of its 4 detections was false.")
    assert ", 0 h" not in text
    assert "100 to 100" not in text


def test_a_detector_that_heard_no_background_says_so(brief, tmp_path):
    data = annotated(tmp_path / "data", [[(0, 2, label)] for label in ("call", "other") * 2], seconds=2)
    assert any("heard no background" in each for each in train(data, tmp_path / "run", brief)["caveats"])


def test_unreadable_files_are_named_before_the_search(brief, tmp_path, monkeypatch):
    data = annotated(tmp_path / "data", [CALLS] * 4)
    for name in ("1.wav", "2.wav"):
        (data / name).write_text(name * 100)
    monkeypatch.setattr(
        "sonar_cls.training.detection.choice.takes_of", lambda *_, **__: pytest.fail("The search began.")
    )
    with pytest.raises(audiofeat.UnreadableFilesError, match=r"2 files .*1\.wav.*2\.wav"):
        train(data, tmp_path / "run", replace(brief, method="auto"))


@pytest.mark.parametrize("refit", [False, True])
def test_a_trainer_of_ones_own_validates_on_chunks_that_are_not_trained_on(brief, tmp_path, refit):
    module, _ = lightning_modules(annotated(tmp_path / "data", [CALLS] * 3), replace(brief, refit=refit))
    learnt, held = (each.features[0].flatten(1) for each in (module._task._train, module._task._validation))
    assert len(learnt) == 2 * len(held)
    assert not (learnt[:, None] == held).all(dim=2).any()


def test_notes_name_settings_as_options_in_the_terminal(run):
    metrics = json.loads((run / "metrics.json").read_bytes()) | {"notes": ["Lower `bands`. Skipped `a`.wav."]}
    assert "Lower --bands. Skipped `a`.wav." in results_text(metrics)


def test_too_many_folds_are_counted_in_the_refusal(brief, tmp_path):
    data = annotated(tmp_path / "data", [CALLS] * 3)
    with pytest.raises(InputError, match="only 3 recordings, too few to fill 5 folds"):
        train(data, tmp_path / "run", replace(brief, split=SplitSettings(folds=5)))


def test_short_rows_for_calls_and_long_ones_for_background_give_a_model_that_finds_the_calls(quick, tmp_path):
    rows, starts = ["path,label,start,end"], (0, 8, 16, 24)
    for number in range(6):
        samples = np.random.default_rng(number).normal(0, 0.01, 32 * RATE)
        for start in starts:
            samples[(start + 1) * RATE :][:800] += 0.3 * np.sin(2 * np.pi * 200 * np.arange(800) / RATE)
            rows += [f"{number}.wav,call,{start + 1},{start + 1.4}", f"{number}.wav,background,{start + 4},{start + 6}"]
        soundfile.write(tmp_path / f"{number}.wav", samples, RATE)
    (tmp_path / "rows.csv").write_text("\n".join(rows))
    settings = replace(quick, backbone="none", method="linear", bands=128, sample_rate=RATE, segment_seconds=2)
    train(tmp_path / "rows.csv", tmp_path / "run", settings)
    main(["predict", str(tmp_path / "run"), str(tmp_path / "0.wav"), "--out", str(tmp_path / "found.csv")])
    with (tmp_path / "found.csv").open(newline="") as file:
        assert tuple(float(row["start"]) for row in csv.DictReader(file) if row["predicted"] == "call") == starts
