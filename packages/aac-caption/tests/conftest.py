import csv
import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from aac_caption.metrics.tools import tools_folder
from toy_corpus import generic, own_cache, own_logging, toy  # noqa: F401

SHARED = Path(__file__).resolve().parents[4] / "shared"
FETCHED_TOOLS = tools_folder()


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip(f"needs the public data in {SHARED}")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def no_tools(tmp_path_factory):
    """Unless a test asks for `fetched`, it runs as on a machine that has fetched nothing."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AAC_CAPTION_TOOLS", os.fspath(tmp_path_factory.mktemp("no-tools")))
        yield


@pytest.fixture
def fetched(monkeypatch):
    """Call it with a metric's name to use the tools of `aac-caption fetch`, or to skip without them."""
    from aac_caption import unavailable_metrics

    def require(metric):
        monkeypatch.setenv("AAC_CAPTION_TOOLS", os.fspath(FETCHED_TOOLS))
        if reason := unavailable_metrics(metric).get(metric):
            pytest.skip(f"{metric}: {reason}")
        return FETCHED_TOOLS

    return require


@pytest.fixture
def write_csv(tmp_path):
    def write(name, *rows, **dialect):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding=dialect.pop("encoding", "utf-8"), newline="") as file:
            csv.writer(file, **dialect).writerows(rows)
        return path

    return write


@pytest.fixture(scope="session")
def golden(shared):
    """A published system's captions of Clotho's evaluation clips, the references, and the published scores."""
    folder = shared / "golden/caption-scores"

    def rows(name):
        with (folder / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    per_clip = rows("per_clip")
    return SimpleNamespace(
        folder=folder,
        candidates=[row["caption_predicted"] for row in rows("candidates")],
        references=[list(row.values())[1:] for row in rows("references")],
        corpus=json.loads((folder / "corpus.json").read_bytes()),
        per_clip={name: [float(row[name]) for row in per_clip] for name in list(per_clip[0])[1:]},
    )
