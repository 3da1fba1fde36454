"""What a detector must get right with no option, on synthetic sounds and the bare spectrogram."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from audiofeat.testing import write_tiny_onnx
from sonar_cls import Augmentation, Detector, Event, Hardware, InputError, TrainSettings, evaluate, train
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.models.centres.decoder import FOUND
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.peaks import EventShape
from sonar_cls.results.matching import Stretch
from sonar_cls.training.detection.calibrating import _logistic
from sonar_cls.training.detection.choice import _sample
from sonar_cls.training.detection.thresholds import validated

PLAIN = TrainSettings(task="detect", backbone="none", hardware=Hardware(accelerator="cpu"))


def recorded(folder, rate, seconds, events_of, hertz, files=4, marked=None, hum=0.0, seed=0, faintest=0.05):
    """Sweeps over the band `hertz`, in noise. `marked` says how many of each file's are given, as accepted finds."""
    folder.mkdir()
    rows = ["path,start,end,label" + ",decision" * bool(marked)]
    for number in range(files):
        random = np.random.default_rng(seed + number)
        samples = random.normal(0, 0.01, round(seconds * rate))
        samples += hum * np.sin(2 * np.pi * np.mean(hertz) * np.arange(len(samples)) / rate)
        for index, (start, end) in enumerate(events_of(random)):
            pitch = np.linspace(*hertz, round((end - start) * rate))
            level = 0.05 * (faintest / 0.05) ** random.random()
            samples[round(start * rate) :][: len(pitch)] += level * np.sin(2 * np.pi * pitch.cumsum() / rate)
            rows += [f"{number}.wav,{start},{end},call" + ",accepted" * bool(marked)] * (index < (marked or 1e9))
        soundfile.write(folder / f"{number}.wav", samples, rate)
    (folder / "events.csv").write_text("\n".join(rows))
    return folder


def spaced(count, lengths, gaps):
    def events(random):
        ends = np.cumsum(np.c_[random.uniform(*gaps, count), random.uniform(*lengths, count)])
        return ends.reshape(-1, 2).round(6).tolist()

    return events


def scores_on_new_audio(tmp_path, *shape, settings=PLAIN, **elsewhere):
    train(recorded(tmp_path / "data", *shape), tmp_path / "run", settings)
    return evaluate(tmp_path / "run", recorded(tmp_path / "new", *shape, files=2, seed=9, **elsewhere))["test"]


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param((16000, 6, spaced(20, (0.1, 0.22), (0.03, 0.06)), (2000, 4000)), id="a bout"),
        pytest.param((384000, 1.2, spaced(10, (0.006, 0.012), (0.05, 0.1)), (80000, 40000)), id="bats"),
        pytest.param((16000, 2, spaced(10, (0.008, 0.012), (0.1, 0.15)), (5000, 3000)), id="clicks"),
        pytest.param((1000, 2400, spaced(3, (150, 350), (200, 400)), (100, 130)), id="passages"),
    ],
)
def test_every_event_is_counted_once_whatever_its_length(shape, tmp_path):
    scores = scores_on_new_audio(tmp_path, *shape)
    assert (scores["hits"], scores["false_alarms"]) == (scores["events"], 0)


def test_each_event_gets_its_own_ends(tmp_path):
    shape = (2000, 60, spaced(8, (1, 3), (2, 4)), (200, 300))
    train(recorded(tmp_path / "data", *shape), tmp_path / "run", PLAIN)
    found = Detector(tmp_path / "run").detect(recorded(tmp_path / "new", *shape, files=1, seed=9) / "0.wav")
    with (tmp_path / "new" / "events.csv").open() as file:
        marks = [(float(row["start"]), float(row["end"])) for row in csv.DictReader(file)]
    np.testing.assert_allclose([(event.start, event.end) for event in found], marks, atol=0.35)


def test_sparse_calls_are_ranked_and_so_are_found_beside_another_sites_hum(tmp_path):
    scores = scores_on_new_audio(tmp_path, 2000, 200, spaced(6, (1, 1.4), (15, 30)), (100, 250), hum=0.1)
    assert Detector(tmp_path / "run").settings.level == "ranks"
    assert (scores["hits"], scores["false_alarms"]) == (12, 0)


def test_a_few_accepted_finds_are_enough_and_the_unjudged_calls_are_not_learnt_as_background(tmp_path):
    shape = (2000, 200, spaced(10, (1, 1.4), (10, 18)), (100, 250))
    metrics = train(recorded(tmp_path / "data", *shape, files=3, marked=2), tmp_path / "run", PLAIN)
    assert any("that nobody has judged" in caveat for caveat in metrics["caveats"])
    scores = evaluate(tmp_path / "run", recorded(tmp_path / "new", *shape, files=2, seed=9))["test"]
    assert (scores["average_precision"], scores["false_alarms"]) == (1, 0)
    assert scores["recall"] == 1


def test_dense_calls_are_found_though_only_one_in_a_hundred_has_a_verdict(tmp_path):
    def song(folder, seconds, **more):
        calls = spaced(3 * seconds, (0.1, 0.22), (0.05, 0.2))
        return recorded(tmp_path / folder, 16000, seconds, calls, (2000, 4000), faintest=0.004, **more)

    train(song("data", 160, marked=5), tmp_path / "run", replace(PLAIN, method="linear"))
    scores = evaluate(tmp_path / "run", song("new", 20, files=2, seed=9))["test"]
    assert min(scores["recall"], scores["precision"]) > 0.8


@pytest.mark.parametrize("kind", ["image", "onnx", "joined"])
def test_any_backbone_gives_tokens_in_time(kind, backbone, whisper, tmp_path):
    name = {"image": backbone, "onnx": str(write_tiny_onnx(tmp_path / "m.onnx")), "joined": f"{whisper}:1+none"}[kind]
    settings = replace(PLAIN, method="linear", backbone=name, level="ignore", sample_rate=16000)
    scores = scores_on_new_audio(tmp_path, 16000, 25, spaced(4, (1.5, 2), (3, 4)), (1000, 3000), settings=settings)
    assert scores["average_precision"] > 0.9


@pytest.mark.parametrize(
    ("option", "name"),
    [
        ({"readout": "mean"}, "readout"),
        ({"class_weights": True}, "class_weights"),
        ({"augment": Augmentation(mixup=0.3)}, "mixup"),
        ({"augment": Augmentation(time_mask=3), "method": "linear"}, "augment"),
    ],
)
def test_an_option_that_a_detector_would_ignore_is_refused(option, name, calls, tmp_path):
    with pytest.raises(InputError, match=f"`{name}`"):
        train(calls, tmp_path, replace(PLAIN, **option))


def test_a_search_over_much_audio_takes_pieces_that_mostly_hold_events():
    events = tuple(Event(start, start + 1, "call") for start in range(50, 36000, 1000))
    entry = Entry("a.wav", "a.wav", "", "a.wav", None, events=events)
    pieces, seconds = _sample([(entry, "day")], {"a.wav": 36000}, 3000, 100)
    assert seconds == sum(each.end - each.start for each, _ in pieces) == 3000
    assert sum(len(each.events) for each, _ in pieces) == 20


def test_points_that_lie_close_together_are_counted_one_by_one(tmp_path):
    shape = (16000, 6, spaced(20, (0.1, 0.16), (0.06, 0.1)), (2000, 4000))
    table = recorded(tmp_path / "data", *shape) / "events.csv"
    rows = [line.split(",") for line in table.read_text().splitlines()[1:]]
    points = (f"{name},{(middle := (float(start) + float(end)) / 2)},{middle},call" for name, start, end, _ in rows)
    table.write_text("\n".join(["path,start,end,label", *points]))
    train(tmp_path / "data", tmp_path / "run", PLAIN)
    assert len(Detector(tmp_path / "run").detect(recorded(tmp_path / "new", *shape, files=1, seed=9) / "0.wav")) == 20


def test_a_chance_hit_among_false_alarms_sets_no_threshold():
    marks = tuple(Event(start, start + 1, "rare") for start in range(0, 10, 2))
    found = [Event(20 + 2 * rank, 21 + 2 * rank, "rare", score=0.03 - rank / 2000) for rank in range(40)]
    stretch = Stretch(
        Entry("a", "a", "", "a", None, events=marks), "a", 0, 200, [*found, replace(marks[0], score=0.002)]
    )
    decisions = validated(Decisions(1, 0.25, {"rare": EventShape(1, 1, None, None)}), [stretch])
    assert (decisions.thresholds, decisions.guessed) == ({"rare": 0.5}, ["rare"])


def test_a_context_that_hardly_varies_hardly_moves_a_score():
    events, is_hit = np.zeros(40, FOUND), np.arange(40) % 2.0
    events["height"], events["context"] = 0.1 + 0.6 * is_hit, 1 + 1e-5 * np.random.default_rng(0).normal(size=40)
    height, context, bias = _logistic(events, is_hit, np.ones(40), 0.7)
    assert abs(context) * 1e-3 < 0.1
    assert 0.1 * height + context + bias < -2 < 2 < 0.7 * height + context + bias
