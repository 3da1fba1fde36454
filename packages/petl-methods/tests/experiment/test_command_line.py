import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pytest
import yaml
from petl_methods import InputError
from petl_methods.experiment.commands import Command, quoted, run_commands
from petl_methods.experiment.files import RunFolder, read_table
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.settings import build_settings

if TYPE_CHECKING:
    from lightning import Callback, Trainer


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
        ("hardware", 3, "hardware must be given as its separate settings, such as hardware.accelerator"),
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


def search(
    run: "str | Path | Trainer",
    paths: str | Path | Sequence[str | Path],
    like: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    log: str | Path | None = None,
    rename: Mapping[str, str | None] | None = None,
    overrides: Mapping[str, Any] | None = None,
    hardware: Hardware | None = None,
    progress: bool = False,
    callbacks: "Sequence[Callback]" = (),
) -> dict[str, Any]:
    """Find sounds.

    Args:
        out: The CSV of hits.
        rename: Other names, which `overrides` may change.
    """
    return dict(locals())


def show(result, out, json: bool = False):
    """Prints.

    Args:
        json: Print JSON.
    """
    SHOWN.append(result | {"shown": (out, json)})


SHOWN = []
SEARCH = Command(
    f"{__name__}:search",
    show,
    main=("like", "out"),
    defaults={"out": "hits.csv", "log": lambda run: f"{run}.log"},
    flags={"overrides": "set"},
    reads_tables=False,
)


def searched(*arguments):
    run_commands("toy", "", {"search": SEARCH}, ["search", *arguments])
    return SHOWN.pop()


def ended(capsys, *arguments):
    with pytest.raises(SystemExit) as end:
        searched(*arguments)
    return end.value.code, "".join(capsys.readouterr())


def test_a_librarys_function_gets_the_values_that_python_would_give_it():
    assert searched("2024", "a.wav", "--like", "007") == {
        **{"run": "2024", "paths": "a.wav", "like": "007", "out": "hits.csv", "log": "2024.log", "rename": None},
        **{"overrides": None, "hardware": None, "progress": True, "callbacks": (), "shown": ("hits.csv", False)},
    }
    flags = "--json --rename A=B,C= --set.epochs 2 --hardware.precision bf16 --log l --like [c,d]"
    got = searched(*flags.split(), "run", "a.wav", "b.wav")
    assert (got["paths"], got["like"], got["log"]) == (["a.wav", "b.wav"], ["c", "d"], "l")
    assert (got["rename"], got["overrides"]) == ({"A": "B", "C": None}, {"epochs": 2})
    assert (got["hardware"], got["shown"]) == (Hardware(precision="bf16"), ("hits.csv", True))


def test_a_printed_config_gives_the_same_call_and_flags_override_it_wherever_they_stand(capsys):
    arguments = ["run", "é.wav", "--like=b", "--rename=A=", "--hardware.accelerator=cpu", "--set.split.folds=5"]
    status, config = ended(capsys, *arguments, "--print_config")
    assert (status, yaml.safe_load(config)["hardware"]) == (0, {"accelerator": "cpu", "precision": "auto"})
    Path("c.yaml").write_text(config, encoding="utf-8")
    assert searched("--config", "c.yaml") == searched(*arguments)
    assert searched("--like=mine", "--config", "c.yaml")["like"] == "mine"


@pytest.mark.parametrize("flag", ["--hardware.devices", "--encoding", "--progress", "--callbacks"])
def test_an_option_that_would_be_ignored_is_not_offered(capsys, flag):
    status, message = ended(capsys, "run", "a.wav", "--like=b", f"{flag}=2")
    assert (status, f'there is no option "{flag[2:]}"' in message) == (2, True)
    assert flag not in ended(capsys, "--help_all")[1]


def test_what_is_missing_is_named(capsys):
    assert ended(capsys, "run", "a.wav") == (2, "error: --like is required (see toy search --help)\n")
    assert ended(capsys, "run", "--like=b") == (2, "error: PATHS is required (see toy search --help)\n")


def test_help_has_the_main_options_and_help_all_the_rest(capsys):
    short, whole = (" ".join(ended(capsys, flag)[1].split()) for flag in ("--help", "--help_all"))
    assert short.startswith("usage: toy search RUN PATHS... --like ... [options] Find sounds.")
    assert "The CSV of hits. [hits.csv]" in short
    assert "--rename" not in short
    assert all(part in whole for part in ("which --set may change", "--json Print JSON.", "auto|fp32|bf16"))


def test_wildcards_are_expanded_where_the_shell_has_not():
    Path("site [1]").mkdir()
    for name in ("b.wav", "a.wav", "c.txt"):
        Path("site [1]", name).touch()
    got = searched("run", "site [1]/*.wav", "none*.wav", "--like", "site [1]/?.txt")
    assert [Path(path).name for path in (*got["paths"], got["like"])] == ["a.wav", "b.wav", "none*.wav", "c.txt"]


@pytest.mark.parametrize(
    ("platform", "text", "typed"),
    [
        ("linux", "my runs/a", "'my runs/a'"),
        ("win32", r"C:\runs\a", r"C:\runs\a"),
        ("win32", r"C:\R&D\my run", r'"C:\R&D\my run"'),
        ("win32", "my runs\\", '"my runs\\\\"'),
    ],
)
def test_a_hint_is_quoted_for_the_users_shell(monkeypatch, platform, text, typed):
    monkeypatch.setattr(sys, "platform", platform)
    assert quoted(text) == typed


@pytest.mark.parametrize("paths", [["a.wav"], ["a.wav", "b.wav"]])
def test_a_parameter_that_takes_only_a_sequence_gets_one(paths):
    def count(paths: Sequence[str]) -> None:
        SHOWN.append(paths)

    run_commands("toy", "", {"count": count}, ["count", *paths])
    assert SHOWN.pop() == paths
