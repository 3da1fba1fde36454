import csv
import json
import shutil
from dataclasses import replace
from unittest import mock

import audiofeat
import numpy as np
import pytest
import soundfile
import torch
from conftest import write_tone
from safetensors.torch import load_file
from sonar_cls import Classifier, Hardware, TrainSettings, train
from sonar_cls.cli import main
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.training.automatic import choice
from sonar_cls.training.automatic.budget import Trial, lead
from sonar_cls.training.folds import fair_sample
from sonar_cls.training.readout_fit import SAMPLE_SIZE
from sonar_cls.training.segments import Segments


@pytest.fixture(scope="module")
def auto(whisper):
    # Room for every frozen candidate of these tiny backbones, and for no tuning.
    return TrainSettings(
        method="auto", backbone=whisper, budget_minutes=0.001, epochs=10**4, hardware=Hardware(accelerator="cpu")
    )


@pytest.fixture(scope="module")
def auto_run(tones, auto, tmp_path_factory):
    train(tones, folder := tmp_path_factory.mktemp("auto"), auto)
    return folder


def weights_of(run):
    return load_file(run / "weights" / "tuning.safetensors")


def account_of(run):
    return json.loads((run / "metrics.json").read_bytes())["auto"]


def test_it_tries_speeds_depths_levels_and_no_backbone_and_says_why_it_chose(auto_run, tones):
    account = account_of(auto_run)
    tried = {name: {row[name] for row in account["tried"]} for name in ("sample_rate", "level", "backbone", "readout")}
    assert {16000, 8000} <= tried["sample_rate"]
    assert tried["level"] == {"ignore", "flatten"}
    assert {name.rpartition(":")[2] for name in tried["backbone"]} == {"1", "2", "none"}
    assert len(tried["readout"]) == 2
    assert account["chosen"] in [row["model"] for row in account["tried"]]
    assert "15 independent sources" in account["reason"]
    assert account["skipped"][-1].startswith("tunings would take") or "no backbone" in account["chosen"]
    assert Classifier(auto_run).predict(tones / "high" / "0.wav").verdict == "high"


def test_its_config_repeats_the_choice_with_no_search(auto_run, tmp_path):
    with mock.patch.object(choice, "FrozenSearch", side_effect=AssertionError("searched")):
        main(["train", f"--config={auto_run / 'config.yaml'}", f"--out={tmp_path / 'again'}"])
    torch.testing.assert_close(weights_of(tmp_path / "again"), weights_of(auto_run), atol=0, rtol=0)


def test_shuffled_test_labels_change_neither_the_choice_nor_the_weights(auto_run, tones, auto, tmp_path):
    with (auto_run / "split.csv").open(newline="") as file:
        rows = [[str(tones / row["name"]), row["label"], row["split"]] for row in csv.DictReader(file)]
    tested = [row for row in rows if row[2] == "test"]
    for row, label in zip(tested, np.roll([row[1] for row in tested], 1), strict=True):
        row[1] = str(label)
    with (tmp_path / "shuffled.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["path", "label", "split"], *rows])
    metrics = train(tmp_path / "shuffled.csv", tmp_path / "run", auto)
    assert metrics["test"]["accuracy"] == 0
    assert metrics["auto"] == account_of(auto_run)
    torch.testing.assert_close(weights_of(tmp_path / "run"), weights_of(auto_run), atol=0, rtol=0)


def test_it_finds_a_band_far_above_the_backbones(auto, tmp_path):
    for label, frequency in {"low": 30000, "high": 60000}.items():
        for take in range(8):
            path = write_tone(tmp_path / "bats" / label / f"{take}.wav", frequency + 50 * take, 0.1, take, rate=256000)
            # Faded and under noise, or the click of its start would tell the classes apart at any rate.
            noise = np.random.default_rng([frequency, take]).normal(0, 0.02, 25600)
            soundfile.write(path, 0.5 * soundfile.read(path)[0] * np.hanning(25600) + noise, 256000)
    metrics = train(tmp_path / "bats", tmp_path / "run", auto)
    assert Classifier(tmp_path / "run").settings.sample_rate >= 64000
    assert metrics["test"]["accuracy"] == 1


def test_what_the_user_gives_is_not_searched_and_joins_are(tones, auto, whisper, backbone, tmp_path):
    fixed = {"sample_rate": 16000, "level": "ignore", "readout": "mean", "penalty": 0.5}
    tried = train(tones, tmp_path, replace(auto, backbone=f"{whisper}:1+{backbone}:1", **fixed))["auto"]["tried"]
    assert [row["backbone"] for row in tried] == [f"{whisper}:1", f"{backbone}:1", f"{whisper}:1+{backbone}:1", "none"]
    assert all(row[name] == value for row in tried for name, value in fixed.items())


def test_a_larger_budget_tries_tunings_their_rates_and_hpts_forms(tones, auto, tmp_path, monkeypatch):
    monkeypatch.setattr("sonar_cls.training.automatic.frozen.FrozenSearch.run", _only_the_backbone)
    monkeypatch.setattr(choice, "CLEAR_LEAD", -np.inf)
    monkeypatch.setattr("sonar_cls.training.automatic.tunings.PERFECT", np.inf)
    metrics = train(tones, tmp_path, replace(auto, budget_minutes=1, epochs=1, segment_seconds=0.5, hop_seconds=2))
    tuned = [row for row in metrics["auto"]["tried"] if row["method"] != "linear"]
    assert {"lora", "hpt-gated:bins=8", "hpt-gated:placement=sequential"} <= {row["method"] for row in tuned}
    assert len({row["learning_rate"] for row in tuned}) >= 3
    assert metrics["auto"]["chosen"] == min(tuned, key=lambda row: row["loss"])["model"]
    assert metrics["best_epoch"] == 1


def _only_the_backbone(search, rates):
    start = replace(search.settings, method="linear", refit=True, level="ignore", readout="mean", sample_rate=rates[0])
    return [search._try([(search.candidates.names[0], 1)], start)]


def test_a_default_backbone_that_cannot_be_had_is_named_and_all_missing_is_an_error(
    tones, auto, whisper, tmp_path, monkeypatch
):
    gone, settings = str(tmp_path / "gone"), replace(auto, backbone=None, sample_rate=4000)
    monkeypatch.setitem(choice._BACKBONES, "cpu", (gone, whisper))
    assert f"{gone} could not be loaded" in train(tones, tmp_path / "run", settings)["auto"]["skipped"]
    monkeypatch.setitem(choice._BACKBONES, "cpu", (gone,))
    with pytest.raises(audiofeat.WeightsError):
        train(tones, tmp_path / "other", settings)


def test_a_damaged_file_is_an_error_or_is_skipped_and_named(tones, auto, tmp_path):
    data = shutil.copytree(tones, tmp_path / "data")
    for take in (1, 2):  # At most one of them is in the test part.
        soundfile.write(data / "low" / f"{take}.wav", np.full(48000 + take, np.nan), 16000, "FLOAT")
    with pytest.raises(audiofeat.AudioError, match="NaN"):
        train(data, tmp_path / "refused", auto)
    notes = train(data, tmp_path / "run", replace(auto, skip_unreadable=True))["notes"]
    assert sum(note.startswith("Skipped") for note in notes) == 2


def test_a_lead_is_the_paired_t_statistic_of_whole_units():
    def trial(losses):
        return Trial(TrainSettings(), torch.tensor(losses), 0.0, 0.0)

    # The units' differences are 1, 2 and 6: a mean of 3, and a standard error of sqrt(7 / 3).
    units = np.array([0, 1, 2, 2])
    assert lead(trial([1.0, 1, 1, 1]), trial([2.0, 3, 4, 4]), units) == pytest.approx(3 / (7 / 3) ** 0.5)


def test_choices_are_made_on_a_sample_that_keeps_rare_classes_whole():
    entries = [Entry(name, name, name, name, None) for name in ("common", "rare")]
    unread = Segments.none_yet(entries, ["common", "rare"], ("common", "rare"))
    planned = unread.as_planned([True, True], {"common": 9000.0, "rare": 30.0}, 1.0, 1.0)
    picked, stands_for = fair_sample(planned, np.arange(9030), SAMPLE_SIZE)
    assert (len(picked), (picked >= 9000).sum()) == (SAMPLE_SIZE, 30)
    assert stands_for.sum() == pytest.approx(9030)


@pytest.mark.parametrize(("sources", "cheap_loss", "expected"), [(9, 1.0, 1), (9, 2.0, 0), (2, 1.0, 0), (2, 0.1, 1)])
def test_a_tie_goes_to_the_cheaper_model_only_if_it_held_across_several_sources(sources, cheap_loss, expected):
    scatter = 0.1 * torch.tensor([1.0, -1]).repeat(5)
    frozen = TrainSettings(method="linear")
    trials = [Trial(frozen, torch.ones(10), 0, 100), Trial(frozen, cheap_loss + 0.01 + scatter, 0, 1)]
    assert (
        choice._best_frozen(trials, mock.Mock(units=np.arange(10), segments=range(1000)), sources)[0]
        is trials[expected]
    )


def test_on_few_segments_a_tie_goes_to_the_fuller_model_that_hears_the_sound_alike():
    scatter, frozen = 0.1 * torch.tensor([1.0, -1]).repeat(5), TrainSettings(method="linear")
    trials = [Trial(frozen, torch.ones(10), 0, 1), Trial(frozen, 1.01 + scatter, 0, 100)]
    trials += [Trial(frozen, 2 + scatter, 0, 200), Trial(replace(frozen, sample_rate=8000), 1.01 + scatter, 0, 300)]
    assert choice._best_frozen(trials, mock.Mock(units=np.arange(10), segments=range(999)), 9)[0] is trials[1]


def test_a_much_higher_loss_is_no_tie_however_wide_its_standard_error():
    frozen, one_bad_mistake = TrainSettings(method="linear"), torch.tensor([6.0, *[0.9] * 9])
    trials = [Trial(frozen, torch.ones(10), 0, 100), Trial(frozen, one_bad_mistake, 0, 1)]
    assert lead(*trials, np.arange(10)) < 1
    assert choice._best_frozen(trials, mock.Mock(units=np.arange(10), segments=range(1000)), 10)[0] is trials[0]


def test_no_tuning_is_tried_against_a_model_that_makes_no_mistake(tones, auto, tmp_path, monkeypatch):
    monkeypatch.setattr("sonar_cls.training.automatic.frozen.FrozenSearch.run", _only_the_backbone)
    account = train(tones, tmp_path, replace(auto, budget_minutes=1, epochs=1))["auto"]
    assert {row["method"] for row in account["tried"]} == {"linear"}
    assert "makes no mistake" in account["skipped"][-1]


def test_short_clips_at_a_low_rate_are_slowed_down_and_not_padded(auto, tmp_path):
    for label, frequency in {"low": 20, "high": 50}.items():
        for take in range(6):
            write_tone(tmp_path / "fin" / label / f"{take}.wav", frequency + 0.1 * take, 1, take, rate=250)
    assert train(tmp_path / "fin", tmp_path / "run", auto)["test"]["accuracy"] == 1
    chosen = Classifier(tmp_path / "run").settings
    assert (chosen.segment_seconds, chosen.sample_rate) == (1, 2000)
