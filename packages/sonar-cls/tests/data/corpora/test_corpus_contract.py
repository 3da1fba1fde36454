"""What holds for every registered corpus. A new one fails here until it has a generated layout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from corpus_layouts import write_deepship, write_folders, write_shipsear, write_sound, write_vtuad
from sonar_cls import SplitSettings
from sonar_cls.data.corpora import CORPORA, read_corpus
from sonar_cls.data.splits.leakage import find_leaks
from sonar_cls.data.splits.splitting import is_paper_split, make_split, save_split


def write_simulated(root):
    (write_folders(root) / "simulated-vessels.json").write_text('{"format_version": 1, "seed": 0}')
    return root


LAYOUTS = {"folders": write_simulated, "deepship": write_deepship, "shipsear": write_shipsear, "vtuad": write_vtuad}


@pytest.fixture(scope="module", params=CORPORA, ids=lambda corpus: corpus.name)
def corpus(request):
    return request.param


@pytest.fixture(scope="module")
def root(corpus, tmp_path_factory):
    return LAYOUTS[corpus.name](tmp_path_factory.mktemp("corpus").resolve())


def test_every_file_is_listed_once_under_its_relative_name(corpus, root):
    manifest = read_corpus(root)
    assert manifest.corpus == corpus.name
    assert [entry.name for entry in manifest.entries] == sorted(
        path.relative_to(root).as_posix() for path in root.rglob("*.wav")
    )
    assert all(Path(entry.path) == root / entry.name for entry in manifest.entries)


def test_the_default_split_is_by_vessel_leaks_nothing_and_is_not_the_papers(root):
    manifest = read_corpus(root)
    split = make_split(manifest, SplitSettings())
    assert (split.kind, find_leaks(manifest, split), is_paper_split(manifest, split)) == ("vessel", (), False)


def test_a_copy_unzipped_elsewhere_among_strays_has_the_same_split(root, tmp_path):
    manifest = read_corpus(root)
    split = make_split(manifest, SplitSettings())
    copy = shutil.copytree(root, tmp_path / "download" / "corpus-main")
    first = copy / manifest.entries[0].name
    for stray in (".DS_Store", "README.md", f"._{first.name}"):
        first.with_name(stray).write_text("not audio")
    write_sound(tmp_path / "download" / "__MACOSX" / "x.wav")
    save_split(tmp_path / "split.csv", manifest, split)

    moved = read_corpus(tmp_path / "download")
    assert make_split(moved, SplitSettings()).fingerprint == split.fingerprint
    assert make_split(moved, SplitSettings(file=str(tmp_path / "split.csv"))).parts == split.parts


def test_the_data_side_imports_no_heavy_library():
    code = "import sys, sonar_cls.data.audits.findings; print({'torch', 'datasets'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
