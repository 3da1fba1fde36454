import json
import shutil
import tracemalloc

import numpy as np
import pytest
import sonar_cls
from corpus_layouts import SHARED, needs_shared, write_long_sound, write_sound, write_sounds
from sonar_cls import SplitSettings
from sonar_cls.cli import main
from sonar_cls.data.audits.cautions import clip_cautions
from sonar_cls.data.audits.measuring import audit_manifest
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.splits.splitting import make_split

NOISE = np.random.default_rng(0).normal(size=8000)


def audit(manifest, split=None):
    return audit_manifest(manifest, split, clip_cautions, None, False)


def test_balance_formats_duplicates_and_leaks_are_reported(tmp_path):
    write_sound(tmp_path / "1.wav", seconds=2)
    write_sound(tmp_path / "2.flac", seconds=3, rate=16000)
    write_sound(tmp_path / "3.wav", samples=NOISE.reshape(-1, 2) / 10)
    write_sound(tmp_path / "4.wav", seconds=1)
    shutil.copyfile(tmp_path / "4.wav", tmp_path / "5.wav")
    (tmp_path / "data.csv").write_text(
        "path,label,vessel,split\n1.wav,01,Ada,train\n2.flac,01,Ada,test\n3.wav,01,Bea,validation\n"
        "4.wav,1e3,,train\n5.wav,1e3,,test\n"
    )
    manifest = read_corpus(tmp_path / "data.csv")
    result = audit(manifest, make_split(manifest, SplitSettings()))
    found = result.as_dict()
    assert json.loads(json.dumps(found, allow_nan=False)) == found
    assert found["classes"]["01"] == {"files": 3, "clips": 3, "recordings": 3, "vessels": 2, "seconds": 5.5}
    assert found["durations"] == {"shortest": 0.5, "median": 1.0, "longest": 3.0}
    assert (found["sample_rates"], found["channels"]) == ({"8000": 4, "16000": 1}, {"1": 4, "2": 1})
    assert found["duplicates"] == [["4.wav", "5.wav"]]
    assert [(leak["kind"], leak["name"]) for leak in found["leaks"]] == [("vessel", "Ada"), ("identical", "4.wav")]
    assert found["split"]["parts"]["test"]["01"]["seconds"] == 3.0
    for line in ("1 of 2 test recordings share a vessel with training.", "4.wav = 5.wav", "\n01 ", "\n1e3 "):
        assert line in result.as_text()


@pytest.mark.parametrize(
    ("samples", "subtype", "flags"),
    [
        (NOISE / 10, "PCM_16", []),
        (NOISE / 5000, "PCM_24", []),
        (NOISE / np.abs(NOISE).max(), "FLOAT", []),
        (NOISE * 500, "FLOAT", []),
        (np.stack([NOISE * 0, NOISE / 10], axis=1), "PCM_16", []),
        (NOISE * 0, "PCM_16", ["silent"]),
        (NOISE * 0 + 0.03, "FLOAT", ["silent"]),
        (NOISE / 1000 + 0.03, "FLOAT", ["mostly_dc"]),
        (np.clip(NOISE / 2, -1, 1), "PCM_16", ["clipped"]),
        (np.clip(NOISE / 2, -1, 1), "PCM_U8", ["clipped"]),
        (np.clip(NOISE, -1, 1) * 500, "FLOAT", ["clipped"]),
    ],
)
def test_silence_clipping_and_dc_are_told_from_quiet_or_loud_audio(tmp_path, samples, subtype, flags):
    write_sound(tmp_path / "a" / "x.wav", samples=samples, subtype=subtype)
    found = audit(read_corpus(tmp_path), None).as_dict()
    assert [flag for flag in ("silent", "clipped", "mostly_dc", "ends_early", "unreadable") if found[flag]] == flags


def test_every_unreadable_file_is_listed_and_the_rest_are_measured(tmp_path):
    write_sound(tmp_path / "a" / "good.wav", seconds=1)
    write_sound(tmp_path / "a" / "nan.wav", samples=np.append(NOISE, np.nan), subtype="FLOAT")
    cut = write_sound(tmp_path / "a" / "cut.flac", seconds=5)
    cut.write_bytes(cut.read_bytes()[:200])
    (tmp_path / "a" / "empty.wav").touch()
    (tmp_path / "a" / "text.wav").write_text("not audio")
    result = audit(read_corpus(tmp_path), None)
    assert sorted(result.unreadable) == ["a/cut.flac", "a/empty.wav", "a/nan.wav", "a/text.wav"]
    assert result.total.seconds == 1.0
    assert "Unreadable files: 4" in result.as_text()


def test_a_corpus_with_nothing_readable_still_gets_a_report(tmp_path):
    (write_sounds(tmp_path, "a/x.wav") / "a" / "x.wav").write_bytes(b"")
    assert "Unreadable files: 1" in audit(read_corpus(tmp_path), None).as_text()


def test_each_stretch_is_measured_alone(tmp_path):
    write_sound(tmp_path / "x.wav", samples=np.concatenate([NOISE / 10, NOISE * 0]))
    (tmp_path / "data.csv").write_text(
        "path,label,start,end\nx.wav,a,0,1\nx.wav,a,1,2\nx.wav,a,0.5,9\nx.wav,a,2,1e99\n"
    )
    result = audit(read_corpus(tmp_path / "data.csv"), None)
    assert (result.silent, result.ends_early) == (("x.wav (1 to 2 s)",), ("x.wav (0.5 to 9 s)",))
    assert (list(result.unreadable), result.total.seconds) == (["x.wav (2 to 1e+99 s)"], 3.5)


def test_a_long_recording_is_never_held_in_memory(tmp_path):
    write_long_sound(tmp_path / "a" / "x.wav", seconds=600, rate=32000)
    manifest = read_corpus(tmp_path)
    tracemalloc.start()
    try:
        assert audit(manifest, None).total.seconds == 600
        assert tracemalloc.get_traced_memory()[1] < 600 * 32000
    finally:
        tracemalloc.stop()


@needs_shared
def test_the_deepship_sample_is_382_seconds_mostly_of_dc():
    result = audit(read_corpus(SHARED / "deepship-sample"), None)
    assert (round(result.total.seconds), result.sample_rates, result.silent) == (382, {32000: 21}, ())
    assert len(result.mostly_dc) >= 19


@pytest.mark.parametrize(("suffix", "subtype"), [("wav", "PCM_16"), ("aiff", "PCM_16"), ("ogg", "VORBIS")])
def test_a_file_that_was_cut_short_is_listed(tmp_path, suffix, subtype):
    cut = write_sound(tmp_path / "a" / f"cut.{suffix}", 10, subtype=subtype)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    write_sound(tmp_path / "b" / f"whole.{suffix}", 10, subtype=subtype)
    assert audit(read_corpus(tmp_path)).ends_early == (f"a/cut.{suffix}",)


def test_clips_shorter_than_a_segment_are_counted(tmp_path):
    for seconds in (0.5, 0.9, 1.5):
        write_sound(tmp_path / "a" / f"{seconds}.wav", seconds)
    assert "Shorter than a segment of 1 s: 2 of 3 clips." in sonar_cls.audit(tmp_path, segment_seconds=1).notes


@pytest.mark.parametrize("own_recordings", [False, True])
def test_one_annotated_file_is_counted_as_one_file(tmp_path, own_recordings):
    write_sound(tmp_path / "x.wav", 15)
    rows = [f"x.wav,{'abcde'[n % 5]},{n},{n + 1},{n if own_recordings else ''}" for n in range(15)]
    (tmp_path / "data.csv").write_text("\n".join(["path,label,start,end,recording", *rows]))
    found = sonar_cls.audit(tmp_path / "data.csv", segment_seconds=1)
    assert (found.total.files, found.total.clips, found.sample_rates) == (1, 15, {8000: 1})
    assert found.total.recordings == (15 if own_recordings else 1)
    assert ("5 / 5 / 5 stretches of 1 file" in found.as_text()) == own_recordings
    assert ("Train and test both have stretches of 1 file" in found.as_text()) == own_recordings


def test_repaired_and_cancelling_files_are_listed(tmp_path):
    write_sound(tmp_path / "a" / "antiphase.wav", samples=np.stack([NOISE, -NOISE], axis=1) / 10)
    stale = write_sound(tmp_path / "a" / "stale.wav", 2)
    stale.write_bytes(write_sound(tmp_path / "a" / "whole.wav", 1).read_bytes()[:44] + stale.read_bytes()[44:])
    found = sonar_cls.audit(tmp_path)
    assert (found.cancelling, list(found.repaired), found.total.seconds) == (("a/antiphase.wav",), ["a/stale.wav"], 4)
    for words in ("Repaired files: 1\n  a/stale.wav: ", "(pick one with --channel): 1\n  a/antiphase.wav"):
        assert words in found.as_text()


def test_annotated_recordings_are_audited_for_detection(tmp_path, capsys):
    rows = [f"{write_sound(tmp_path / 'audio' / f'{n}.wav', 2).name},0.5,{9 if n == 0 else 1},orca" for n in range(6)]
    (table := tmp_path / "marks.csv").write_text("\n".join(["path,start,end,kind of call", *rows]))
    options = ["--task", "detect", "--annotations", str(table), "--label_column", "kind of call"]
    main(["audit", str(tmp_path / "audio"), *options])
    text = capsys.readouterr().out
    assert "6 files, 0:00:12 of audio" in text
    assert text.count("Cut at the end of the recording: 1 mark") == 1
    found = sonar_cls.audit(tmp_path / "audio", task="detect", annotations=table, label_column="kind of call")
    assert json.loads(json.dumps(found.as_dict()))["annotations"]["classes"]["orca"]["events"] == 6
