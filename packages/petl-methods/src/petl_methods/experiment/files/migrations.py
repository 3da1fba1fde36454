"""Run folders and reports as earlier releases left them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from petl_methods.errors import InputError
from petl_methods.experiment.files.written import Digests, digest_of

REPORT_RECORD_OF_0_2 = ".report.json"
_CURVES = ("curves.csv", "curves.png")
_TUNING = ("tuning.json", "tuning.safetensors")
_WHOLE_CAPTIONER = ("model.safetensors", "tokenizer/tokenizer.json", "tokenizer/tokenizer_config.json")


def run_record(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Release 0.1 listed no files. These are all that it wrote."""
    if "files" in record:
        return record
    if record["kind"] == "sonar-cls":
        names = ["split.csv", "test_predictions.csv", "test_predictions.npz", *(f"weights/{each}" for each in _TUNING)]
    else:
        is_tuning = (folder / "tuning" / _TUNING[0]).exists()
        weights = [f"tuning/{each}" for each in _TUNING] if is_tuning else _WHOLE_CAPTIONER
        names = ["model.json", "test_captions.csv", *weights]
    return record | {"files": [*_CURVES, *names]}


def earlier_identities(metrics: Mapping[str, Any]) -> list[object]:
    """Release 0.1 told runs apart by their training time."""
    seconds = metrics.get("training_seconds")
    return [] if seconds is None else [seconds, f"the one trained in {seconds} s"]


def report_digests(folder: Path, texts: Mapping[str, str]) -> Digests:
    """Of the report that `texts` are to replace. Release 0.2 had a record of its own, which a copy may have lost.

    Release 0.1 had none, and its runs list no files.
    """
    try:
        if (record := folder / REPORT_RECORD_OF_0_2).exists():
            return dict(json.loads(record.read_bytes())["sha256"])
        runs = [json.loads(run.read_bytes()) for run in folder.glob("runs/*/**/seed-*/run.json")]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"a record of the study in {folder} is damaged ({error}). Choose another `out`.") from error
    there = {name: (folder / name).read_text("utf-8-sig", "replace") for name in texts if (folder / name).is_file()}
    if all("files" in run for run in runs):
        there = {name: old for name, old in there.items() if runs and _heading(old) == _heading(texts[name])}
    return {name: [digest_of(folder / name)] for name in there}


def _heading(text: str) -> list[str]:
    return text.lstrip("\ufeff").splitlines()[:1]
