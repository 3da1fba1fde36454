import audiofeat
import numpy as np
import pytest
import soundfile
from sonar_cls.data.audits.levels import measure
from sonar_cls.data.corpora import read_corpus

TONE = np.sin(2 * np.pi * 440 * np.arange(32000) / 16000)


def entry_of(folder, samples):
    (folder / "a").mkdir()
    soundfile.write(folder / "a" / "x.wav", samples, 16000, "PCM_16")
    return read_corpus(folder).entries[0]


def test_the_level_is_the_mixs_without_its_offset(tmp_path):
    levels = measure(entry_of(tmp_path, np.stack([0.2 * TONE + 0.3, np.zeros(32000)], axis=1)))
    assert levels.level_db == pytest.approx(20 * np.log10(0.1 / np.sqrt(2)), abs=0.01)
    assert (levels.cancels, levels.notes) == (False, ())


@pytest.mark.parametrize(("gain", "cancels"), [(-1, True), (-0.88, True), (-0.85, False), (1, False)])
def test_the_audit_and_reading_agree_on_whether_channels_cancel(tmp_path, gain, cancels):
    entry = entry_of(tmp_path, np.stack([0.5 * TONE, 0.5 * gain * TONE], axis=1))
    assert measure(entry).cancels == cancels
    if cancels:
        with pytest.raises(audiofeat.AudioError, match="channels cancel"):
            audiofeat.read_audio(entry.path)
    else:
        assert len(audiofeat.read_audio(entry.path)) == 32000


def test_the_audit_measures_all_of_a_file_whose_header_is_stale(tmp_path):
    entry = entry_of(tmp_path, 0.5 * TONE)
    path = tmp_path / "a" / "x.wav"
    path.write_bytes(path.read_bytes() + path.read_bytes()[44:])
    levels = measure(entry)
    assert (levels.seconds, levels.ends_early) == (4, False)
    assert "too short a length" in levels.notes[0]
