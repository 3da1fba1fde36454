import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pytest
from petl_methods import InputError
from petl_methods.experiment.commands import run_commands
from petl_methods.experiment.files import RunFolder, read_table
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.settings import build_settings


@dataclass(frozen=True)
class Settings:
    seconds: float | None = None
    batch: int | Literal["auto", "paper"] = "auto"
    balanced: bool = False
    mix: tuple[str, ...] = ()
    hardware: Hardware = field(default_factory=Hardware)


def train(data: str, *, out: str = "run", overwrite: bool = False, settings: Settings) -> None:
    """Train."""
    with (run := RunFolder(Path(out), "test")).claimed({}, {"data": data}, {}, overwrite):
        print(read_table(data, ["label"]).rows[0]["label"])
        run.finish({})


def main(*arguments):
    run_commands("toy", "", {"train": train}, ["train", *arguments])


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_bytes("path,label\na.wav,Паром\n".encode("cp1251"))


@pytest.mark.parametrize(
    ("key", "value", "sentence"),
    [
        ("seconds", "2,5", "seconds must be a number, not 2,5. Write decimals with a point"),
        ("batch", "big", "batch must be a whole number or one of auto, paper, not big."),
        ("mix", "a", "mix must be a list in square brackets, each item text, not a."),
        ("hardware.devices", 1.5, "hardware.devices must be a whole number, not 1.5."),
        ("hardware", 3, "hardware must be given as its separate settings, such as hardware.accelerator, not 3."),
        ("secnods", 3, 'there is no option "secnods". Did you mean seconds?'),
        ("devices", 3, 'there is no option "devices". Did you mean hardware.devices?'),
    ],
)
def test_a_bad_value_gets_one_plain_sentence_from_a_flag_a_config_and_python(capsys, key, value, sentence):
    Path("config.yaml").write_text(f"{key}: {value}\n")
    for argument in ("--config=config.yaml", f"--{key}={value}"):
        with pytest.raises(SystemExit):
            main("data.csv", argument)
        assert capsys.readouterr().err.startswith(f"error: {sentence}")
    with pytest.raises(InputError) as raised:
        build_settings(Settings, {key: value})
    assert str(raised.value).startswith(sentence)


def test_the_assumed_encoding_is_named_and_a_stated_one_is_kept_for_the_repeated_run(capsys):
    main("data.csv")
    warning = capsys.readouterr().err
    assert all(part in warning for part in ("Windows-1252", "'Ïàðîì'", "--encoding"))
    main("data.csv", "--encoding=cp1251", "--out=stated")
    main("--config=stated/config.yaml", "--out=again")
    assert capsys.readouterr() == (2 * "Паром\n", "")
    assert "PETL_TABLE_ENCODING" not in os.environ
    assert RunFolder(Path("again"), "test").config() == {"data": "data.csv"}


def test_a_setting_in_a_librarys_message_is_shown_as_the_flag(capsys):
    main("data.csv")
    with pytest.raises(SystemExit):
        main("data.csv")
    assert capsys.readouterr().err.endswith("Choose another --out, or pass --overwrite.\n")
