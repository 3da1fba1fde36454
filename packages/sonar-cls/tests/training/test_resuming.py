"""An unfinished run goes on as it began, whatever the defaults have become."""

import json
from dataclasses import replace
from unittest import mock

import pytest
import yaml
from conftest import write_tone
from petl_methods.experiment.training.progress import Progress
from sonar_cls import Hardware, InputError, SplitSettings, train
from sonar_cls.cli import main
from sonar_cls.models.decisions import Decisions


@pytest.fixture
def earlier_run(quick, tmp_path):
    """As 0.2 left it with no method named: stopped after a step, on a split that parts the tapes."""
    for label, frequency in {"low": 300, "high": 3000}.items():
        for seed in range(12):
            write_tone(tmp_path / "data" / label / f"{label}{seed // 3}_{seed % 3}.wav", frequency, 1, seed)
    save, run = Progress.save, tmp_path / "run"

    def save_and_stop(*state):
        save(*state)
        raise InterruptedError

    then = replace(quick, fill="zeros", epochs=1, hardware=Hardware(accelerator="cpu", checkpoint_seconds=0))
    with mock.patch.object(Progress, "save", save_and_stop), pytest.raises(InterruptedError):
        train(tmp_path / "data", run, replace(then, split=SplitSettings(by="recording")))
    record, config = json.loads((run / "run.json").read_bytes()), yaml.safe_load((run / "config.yaml").read_bytes())
    for settings in (record["asked"], config):
        del settings["all_heard"]
        settings["split"]["by"] = "auto"
    (run / "run.json").write_text(json.dumps(record))
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    return run


@pytest.mark.parametrize("by", ["command", "config"])
def test_an_earlier_releases_run_resumes_with_its_own_method_features_and_split(earlier_run, backbone, capsys, by):
    split = json.loads((earlier_run / "run.json").read_bytes())["inputs"]["split"]
    options = [f"--backbone={backbone}", "--segment_seconds=1", "--bands=64", "--epochs=1", "--learning_rate=0.01"]
    again = {
        "command": [str(earlier_run.with_name("data")), *options],
        "config": [f"--config={earlier_run}/config.yaml"],
    }
    main(["train", *again[by], f"--out={earlier_run}"])
    assert "Resuming at step 1" in capsys.readouterr().err
    config = yaml.safe_load((earlier_run / "config.yaml").read_bytes())
    assert [config[name] for name in ("method", "front_end", "fill")] == ["hpt-gated", "paper", "zeros"]
    assert json.loads((earlier_run / "metrics.json").read_bytes())["split"]["fingerprint"] == split


def test_other_settings_or_other_data_do_not_resume_it(earlier_run, quick):
    data, same = earlier_run.with_name("data"), replace(quick, epochs=1)
    with pytest.raises(InputError, match="seed was 0 and is now 1"):
        train(data, earlier_run, replace(same, seed=1))
    write_tone(data / "low" / "low9_0.wav", 300, 1, 99)
    with pytest.raises(InputError, match="split was"):
        train(data, earlier_run, same)


def test_a_threshold_of_one_half_in_the_first_format_is_known_as_a_guess(tmp_path):
    stored = {"format_version": 1, "window": 1, "hop": 1, "shapes": {}, "thresholds": {"rare": 0.5, "common": 0.42}}
    (tmp_path / "detector.json").write_text(json.dumps(stored))
    assert Decisions.load(tmp_path / "detector.json").guessed == ["rare"]
