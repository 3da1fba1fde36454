import logging
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from sonar_cls import InputError, detect, search, train
from sonar_cls.models.centres import kept_tokens
from sonar_cls.models.centres.tokeniser import Tokeniser


@pytest.fixture
def audio(calls, tmp_path):
    """Each is several blocks long, and nothing is kept of it yet."""
    (folder := tmp_path / "audio").mkdir()
    for path in sorted(calls.glob("*.wav"))[:2]:
        samples, rate = soundfile.read(path)
        soundfile.write(folder / path.name, np.tile(samples, 12), rate)
    return folder


@pytest.fixture(scope="module")
def other_head(calls, detecting, tmp_path_factory):
    train(calls, folder := tmp_path_factory.mktemp("other"), replace(detecting, penalty=1))
    return folder


def test_their_size_is_said_and_a_new_head_reads_them_without_torch(detector_run, other_head, audio, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    detect(detector_run, audio, tmp_path / "survey" / "first.csv")
    size = sum(path.stat().st_size for path in (tmp_path / "survey" / "tokens").glob("*/*.tokens"))
    assert f"Keeping {size / 1e6:.1f} MB of tokens in {tmp_path / 'survey' / 'tokens'}" in caplog.text
    code = "import sys, sonar_cls; sonar_cls.detect(*sys.argv[1:]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, other_head, audio, tmp_path / "second.csv"]).returncode == 0
    shutil.rmtree(tmp_path / "survey" / "tokens")
    detect(other_head, audio, tmp_path / "anew" / "third.csv")
    assert (tmp_path / "second.csv").read_text() == (tmp_path / "anew" / "third.csv").read_text()


def test_a_search_by_marks_and_a_detector_share_them(calls, detecting, audio, whisper, tmp_path, monkeypatch):
    train(calls, tmp_path / "run", replace(detecting, sample_rate=2000, level=None))
    first = next(iter(detect(tmp_path / "run", audio, tmp_path / "events.csv", threshold=0)))
    (marks := tmp_path / "marks.csv").write_text(f"path,start,end,label\n{first['path']},10,11,call")
    monkeypatch.setattr(Tokeniser, "forward", lambda *_: pytest.fail("The backbone ran."))
    assert len(search(audio, marks, top=5, backbone=whisper, sample_rate=2000)) == 5


def test_a_cut_file_is_computed_again_and_a_newer_one_is_refused(
    detector_run, other_head, audio, tmp_path, monkeypatch
):
    detect(detector_run, audio, tmp_path / "first.csv")
    whole = (path := min(tmp_path.glob("tokens/*/*.tokens"))).read_bytes()
    path.write_bytes(whole[100:])
    detect(other_head, audio, tmp_path / "second.csv")
    assert path.read_bytes() == whole
    monkeypatch.setattr(kept_tokens, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="newer version"):
        detect(other_head, audio)


def test_a_disk_with_little_room_gets_no_tokens_and_the_same_events(detector_run, audio, tmp_path, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(kept_tokens.shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(10**11, 0, 10**9))
        cramped = list(detect(detector_run, audio, tmp_path / "cramped" / "events.csv"))
    assert "Only those that fit are kept" in caplog.text
    assert not list(tmp_path.glob("cramped/tokens/*/*"))
    assert cramped == list(detect(detector_run, audio, tmp_path / "events.csv"))
