import json
import os
import subprocess
import sys
from importlib.metadata import version

import pytest
import yaml
from conftest import write_tone
from sonar_cls.cli import main


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "nowhere"], "nowhere does not exist"),
        (["train", "{tones}", "--method", "hpt:bin=3"], "no option 'bin'"),
        (["train", "{tones}", "--epochs", "0"], "epochs must be above 0"),
        (["train", "{tones}", "--epochs", "many"], "epochs"),
        (["train", "{tones}", "--preset", "papr"], 'no preset "papr"'),
        (["train", "{tones}", "--split.folds", "1"], "split.folds is 1"),
        (["train", "{tones}", "--split.folds", "9"], "too few to fill 9 folds"),
        (["train", "{tones}", "--backbone", "{tones}"], "config.json"),
        (
            ["train", "{tones}", "--backbone", "{backbone}", "--method", "lora", "--segment_seconds", "0.1"],
            "smaller than the backbone's patch",
        ),
        (["train", "{tones}", "--out", "{run}"], "already holds a finished run"),
        (["train", "{tones}", "--out", "{tones}", "--overwrite"], "is not a run folder"),
        (["predict", "{tones}", "a.wav"], "is not a run folder"),
        (["predict", "{run}", "a.wav"], "a.wav does not exist"),
        (["study", "nothing", "{tones}"], "shipped studies: compare"),
        (["study", "compare", "{tones}", "--epochs", "1"], "take the prefix --set."),
        (["study", "compare", "{tones}", "--set.seed", "1"], 'list seeds under "seeds"'),
        (["train", "{tones}", "--backbone", "{tones}"], "The option is --backbone"),
        (["predict", "nowhere", "a.wav"], "it does not exist"),
        (["trian"], 'no command "trian"'),
    ],
)
def test_bad_input_ends_in_one_line_and_leaves_nothing(
    arguments, message, tones, run, backbone, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stop:
        main([argument.format(tones=tones, run=run, backbone=backbone) for argument in arguments])
    last = capsys.readouterr().err.splitlines()[-1]
    assert stop.value.code in (1, 2)
    assert last.startswith("error: ")
    assert message in last
    assert not list(tmp_path.iterdir())


def test_flags_override_the_config_file_which_overrides_the_preset(tmp_path, capsys):
    (config := tmp_path / "a.yaml").write_text("preset: paper-lora-6\nbatch_size: 32\nlearning_rate: 1e-4\nepochs: 7\n")
    with pytest.raises(SystemExit, match="0"):
        main(["train", "--config", str(config), "--epochs", "3", "--class-weights", "--print_config"])
    printed = yaml.safe_load(capsys.readouterr().out)
    assert (printed["normalise"], printed["batch_size"], printed["epochs"]) == ("batch", 32, 3)
    assert (printed["learning_rate"], printed["class_weights"]) == (1e-4, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_reads_the_same_in_any_locale(tmp_path, encoding):
    (tmp_path / "a.yaml").write_text("out: día\nchannel:\n", encoding=encoding)
    arguments = ["train", "--config", str(tmp_path / "a.yaml"), "--print_config"]
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "utf-8"}
    command = [sys.executable, "-c", "from sonar_cls.cli import main; main()", *arguments]
    printed = yaml.safe_load(subprocess.check_output(command, env=os.environ | ascii_locale))
    assert (printed["out"], printed["channel"]) == ("día", None)


@pytest.mark.parametrize(("text", "key"), [("augment:\n  mixup:\n", "augment.mixup"), ("method:\n", "method")])
def test_a_setting_left_empty_is_named(tmp_path, capsys, text, key):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(SystemExit, match="1"):
        main(["train", "--config", str(tmp_path / "a.yaml")])
    assert capsys.readouterr().err == f"error: {key} has no value. Give one, or remove it.\n"


def test_a_runs_config_repeats_the_run(run, tmp_path, capsys):
    main(["train", "--config", str(run / "config.yaml"), "--out", str(tmp_path)])
    assert (tmp_path / "test_predictions.csv").read_bytes() == (run / "test_predictions.csv").read_bytes()
    printed = capsys.readouterr().out
    assert "Split by recording" in printed
    assert str(tmp_path) in printed


def test_audit_reports_on_data_that_is_too_small_to_split(tmp_path, capsys):
    write_tone(tmp_path / "a" / "1.wav", 300, 1)
    write_tone(tmp_path / "b" / "1.wav", 600, 1)
    main(["audit", "--json", str(tmp_path)])
    assert "too few to fill" in json.loads(capsys.readouterr().out)["notes"][-1]


@pytest.mark.parametrize("command", ["train", "predict", "evaluate", "audit", "study"])
def test_help_imports_nothing_heavy(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", f"from sonar_cls.cli import main; main(['{command}', '--help'])"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert f"sonar-cls {command}" in done.stdout
    assert "jsonargparse" in imported
    assert not imported & {"torch", "transformers", "datasets", "lightning", "matplotlib", "scipy"}


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "{tones}"],
        ["predict", "{run}", "{tones}"],
        ["evaluate", "{run}", "{tones}", "--out", "scores"],
        ["study", "compare", "{tones}"],
    ],
)
def test_a_read_only_working_folder_is_named_before_any_slow_work(arguments, tones, run, tmp_path, monkeypatch, capsys):
    access = os.access  # Permissions do not bind root, who may be running this.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and access(path, mode))
    monkeypatch.setattr("audiofeat.audio.reading._opened", None)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="1"):
        main([argument.format(tones=tones, run=run) for argument in arguments])
    assert capsys.readouterr().err.endswith(
        f"{tmp_path} is not a folder that can be written to. Give another place with --out.\n"
    )


def test_the_audit_writes_the_split_that_training_makes(tones, run, tmp_path):
    command = ["audit", str(tones), "--write_split", str(tmp_path / "split.csv")]
    main(command)
    assert (tmp_path / "split.csv").read_bytes() == (run / "split.csv").read_bytes()
    with pytest.raises(SystemExit, match="1"):
        main(command)


def test_the_version_is_the_packages(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"sonar-cls {version('sonar-cls')}\n"


def test_evaluate_says_what_it_scored_and_names_the_table_that_it_wrote(run, tones, tmp_path, capsys):
    main(["evaluate", str(run), str(tones), "--out", str(tmp_path)])
    printed = capsys.readouterr().out
    assert f"The scores are for what the run had not heard in {tones}." in printed
    assert printed.endswith(f"open {tmp_path / 'test_predictions.csv'}.\n")
    assert (tmp_path / "test_predictions.csv").exists()
