import os
import re
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import soxr
from audiofeat import AudioError, AudioInfo, find_audio, is_audio, probe, read_audio

SONAR = Path(__file__).resolve().parents[5] / "shared" / "data" / "deepship-sample"


def tone(seconds, rate, hertz=440):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


@pytest.mark.parametrize(
    ("name", "subtype", "tolerance"),
    [
        ("a.wav", "PCM_U8", 2**-7),
        ("a.wav", "PCM_16", 2**-15),
        ("a.WAV", "PCM_24", 3e-7),
        ("a.wav", "PCM_32", 1e-7),
        ("a.wav", "FLOAT", 1e-7),
        ("a.wav", "DOUBLE", 1e-7),
        ("a.wav", "ULAW", 0.02),
        ("a.flac", "PCM_16", 2**-15),
        ("a.flac", "PCM_24", 3e-7),
        ("a.aiff", "PCM_16", 2**-15),
        ("a.w64", "PCM_16", 2**-15),
        ("a.rf64", "PCM_16", 2**-15),
        ("a.ogg", "VORBIS", 0.03),
        ("a.ogg", "OPUS", 0.03),
        ("a.mp3", "MPEG_LAYER_III", 0.03),
    ],
)
def test_every_format_gives_back_the_tone(record, name, subtype, tolerance):
    expected = tone(1, 48000)
    path = record(name, expected, 48000, subtype)
    samples = read_audio(path)
    assert probe(path) == AudioInfo(48000, 1, 48000, 1.0)
    assert samples.dtype == np.float32
    np.testing.assert_allclose(samples[2000:-2000], expected[2000:-2000], atol=tolerance)


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg", "a.flac"])
def test_a_long_compressed_file_has_no_glitch_between_blocks(record, name, capfd):
    path = record(name, 10, 32000)
    whole = soundfile.read(path)[0]
    np.testing.assert_allclose(read_audio(path), whole - whole.mean(), atol=1e-6)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3"])
def test_start_and_end_pick_that_stretch(record, name):
    path = record(name, 3)
    expected = soundfile.read(path)[0][20000:40000]
    np.testing.assert_allclose(read_audio(path, start=1.25, end=2.5), expected - expected.mean(), atol=1e-5)
    assert len(read_audio(path, start=2, end=99)) == 16000


@pytest.mark.parametrize("rate", [4000, 22050, 32000, 52734, 384000])
def test_resampling_keeps_a_tones_pitch_level_and_phase(record, rate):
    samples = read_audio(record("a.wav", tone(1, rate), rate), 16000)
    assert len(samples) == 16000
    np.testing.assert_allclose(samples[800:-800], tone(1, 16000)[800:-800], atol=1e-3)


def test_a_tone_above_the_new_nyquist_does_not_alias(record):
    assert np.abs(read_audio(record("a.wav", tone(1, 32000, 12000), 32000), 16000)[500:-500]).max() < 1e-4


def test_channels_are_averaged_or_picked(record):
    channels = np.stack([tone(1, 16000, hertz) for hertz in (100, 200, 300)], axis=1)
    path = record("a.wav", channels)
    np.testing.assert_allclose(read_audio(path), channels.mean(axis=1), atol=1e-6)
    np.testing.assert_allclose(read_audio(path, channel=2), channels[:, 2], atol=1e-6)
    with pytest.raises(AudioError, match=r"a\.wav: no channel 3 among its 3"):
        read_audio(path, channel=3)


def test_a_dc_offset_leaves_no_trace_even_at_the_resampled_ends(record):
    quiet = tone(1, 32000) / 500
    with_offset = read_audio(record("a.wav", quiet + 0.03, 32000), 16000)
    np.testing.assert_allclose(with_offset, read_audio(record("b.wav", quiet, 32000), 16000), atol=1e-7)


@pytest.mark.skipif(not SONAR.exists(), reason="needs ../shared/data/deepship-sample")
def test_real_hydrophone_recordings_are_found_and_lose_their_offset(caplog):
    paths = find_audio(SONAR)
    assert len(paths) == 21
    assert round(sum(probe(path).seconds for path in paths)) == 382
    assert max(abs(read_audio(path, 16000).mean()) for path in paths) < 1e-6
    assert not caplog.records


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (Path.mkdir, "not a file"),
        (Path.touch, "the file is empty"),
        (lambda path: path.write_text("<html>Not found</html>"), "damaged, or not WAV"),
        (lambda path: soundfile.write(path, np.zeros(0), 16000), "a header and no samples"),
        (lambda path: soundfile.write(path, np.zeros(9), 1), "sample rate must be from 100 to 1,536,000 Hz"),
        (lambda path: soundfile.write(path, np.zeros(9), 10**8), "got 100,000,000"),
        (lambda path: soundfile.write(path, np.zeros((9, 257)), 16000), "257 channels, and the limit is 256"),
    ],
)
@pytest.mark.parametrize("function", [probe, read_audio])
def test_a_bad_file_is_one_line_with_its_name_and_the_cause(tmp_path, function, make, cause):
    make(path := tmp_path / "bad.wav")
    with pytest.raises(AudioError, match=rf"^{re.escape(str(path))}: .*{cause}.*\Z"):
        function(path)


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinite"), (1e30, "above 1e")])
def test_an_unusable_sample_is_named_with_its_time(record, value, cause):
    samples = np.zeros((160000, 2))
    samples[152000, 1] = value
    path = record("a.wav", samples)
    with pytest.raises(AudioError, match=rf"a\.wav: .*{cause}.* at 9\.500 s"):
        read_audio(path)
    assert len(read_audio(path, channel=0)) == 160000


@pytest.mark.parametrize("name", ["a.wav", "a.aiff", "a.flac", "a.ogg", "a.mp3"])
def test_a_file_cut_in_half_is_never_read_without_a_word(record, name, caplog):
    path = record(name, 10)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    try:
        assert 3 * 16000 < len(read_audio(path)) < 6 * 16000
        said = caplog.text
    except AudioError as error:
        said = str(error)
    assert re.search(rf"{name}.*(cut short|damaged)", said)


@pytest.mark.parametrize(("start", "end"), [(-1, None), (2, 1), (np.nan, None), (1, None), (1e308, None)])
def test_a_stretch_outside_the_file_is_refused(record, start, end):
    with pytest.raises(AudioError, match=r"a\.wav"):
        read_audio(record("a.wav", 1), start=start, end=end)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_latin_1_file_name_is_read(record):
    path = record("a.wav", 1)
    path.rename(path.with_name(os.fsdecode(b"Ca\xf1on.wav")))
    assert len(read_audio(find_audio(path.parent)[0])) == 16000


def test_find_audio_is_sorted_recursive_and_ignores_strays(tmp_path):
    wanted = [" a.wav", "B.WAV", "c/d.e.Flac", "c/f/g.mp3", "h.wav/i.ogg"]
    for name in [*wanted, ".DS_Store", "._B.WAV", "README.txt", "__MACOSX/x.wav", ".trash/y.wav", "c/tug-metafile"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert find_audio(tmp_path) == [tmp_path / name for name in wanted]
    assert is_audio("x/a.Mp3")
    assert not is_audio("x/._a.mp3")


def test_find_audio_follows_a_link_but_not_a_loop(tmp_path, record):
    record("elsewhere/a.wav", 0.1)
    (data := tmp_path / "data").mkdir()
    (data / "tug").symlink_to(tmp_path / "elsewhere")
    (data / "loop").symlink_to(data)
    assert find_audio(data) == [data / "tug" / "a.wav"]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(AudioError, match=r"nowhere: cannot list this folder \(No such file"):
        find_audio(tmp_path / "nowhere")


def test_a_broken_link_or_a_folder_that_cannot_be_listed_is_found_so_that_it_is_named(tmp_path, record, monkeypatch):
    def refusing(real):
        def call(path):
            if Path(path).name == "locked":
                raise PermissionError(13, "Permission denied")
            return real(path)

        return call

    record("locked/a.wav", 0.1)
    for name in ("south", "site.2024", "b.wav", "notes.txt"):
        (tmp_path / name).symlink_to(tmp_path / "unplugged")
    (tmp_path / "loop").symlink_to("loop")
    monkeypatch.setattr(os, "scandir", refusing(os.scandir))
    monkeypatch.setattr(os, "listdir", refusing(os.listdir))
    causes = {"b.wav": "a link to .*unplugged, which is not there", "locked": "Permission denied", "loop": "links"}
    causes |= dict.fromkeys(["site.2024", "south"], causes["b.wav"])
    assert [path.name for path in find_audio(tmp_path)] == list(causes)
    for name, cause in causes.items():
        with pytest.raises(AudioError, match=f"{name}: .*{cause}"):
            probe(tmp_path / name)
    with pytest.raises(AudioError, match=causes["south"]):
        find_audio(tmp_path / "south")


def test_a_recorders_own_format_is_named_unless_it_was_converted_and_films_are_counted(tmp_path, caplog):
    found = ["a.wav", "b.caf", "bat.wac", "c.mp4", "phone.M4A"]
    for name in (*found, "a.sud", "film.MOV", "._phone.m4a", "notes.txt"):
        (tmp_path / name).write_text("?")
    assert find_audio(tmp_path) == [tmp_path / name for name in found]
    assert "Left out 1 file(s) of video" in caplog.text
    with pytest.raises(AudioError, match=r"bat\.wac: a recorder's own format, so convert it"):
        probe(tmp_path / "bat.wac")


def test_a_recording_beside_its_converted_copies_counts_once(tmp_path, record, caplog):
    sound, other = np.random.default_rng(0).normal(0, 0.1, (2, 48000))
    for name in ("a.wav", "a.flac", "a.mp3", "a.wav.ogg", "b.wav", "c.wav", "wav/d.wav", "flac/d.flac", "e.flac"):
        record(name, sound, 48000)
    write_with_ffmpeg(tmp_path / "a.m4a", "aac", sound[None].astype(np.float32))
    record("b.flac", other, 48000)
    record("c.flac", np.tile(sound, 2), 48000)
    record("e.wav", soxr.resample(sound, 48000, 16000))
    record("other site/a.flac", sound, 48000)
    kept = ["a.wav", "b.flac", "b.wav", "c.flac", "c.wav", "e.flac", "other site/a.flac", "wav/d.wav"]
    assert find_audio(tmp_path) == [tmp_path / name for name in kept]
    assert "Left out 6 file(s) that are converted copies" in caplog.text


def write_with_ffmpeg(path, codec, samples, **options):
    """(channels, frames) at 48 kHz."""
    layout = ("mono", "stereo")[len(samples) - 1]
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 48000, layout=layout, bit_rate=256000)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples, np.float32), "fltp", layout)
        frame.sample_rate, frame.pts = 48000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize(
    ("name", "codec", "tolerance"),
    [
        ("a.m4a", "aac", 0.05),
        ("a.mp4", "aac", 0.05),
        ("a.m4a", "alac", 1e-4),
        ("a.webm", "libopus", 0.05),
        ("a.mka", "pcm_u8", 0.01),
        ("a.wv", "wavpack", 0.01),
        ("a.caf", "pcm_s16le", 1e-4),
        ("a.au", "pcm_s16be", 1e-4),
    ],
)
def test_what_phones_and_browsers_record_is_read(tmp_path, name, codec, tolerance):
    expected = np.stack([tone(1, 48000), tone(1, 48000, 660)])
    path = write_with_ffmpeg(tmp_path / name, codec, expected)
    assert probe(path) == AudioInfo(48000, 2, 48000, 1.0)
    np.testing.assert_allclose(read_audio(path, channel=1)[3000:-3000], expected[1, 3000:-3000], atol=tolerance)
    stretch = read_audio(path, channel=0, start=0.5, end=0.75)
    np.testing.assert_allclose(stretch, expected[0, 24000:36000], atol=tolerance)


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus")])
def test_a_tag_that_is_not_utf_8_does_no_harm(tmp_path, name, codec):
    path = write_with_ffmpeg(tmp_path / name, codec, tone(1, 48000)[None])
    expected, content = read_audio(path), path.read_bytes()
    assert b"Lavf" in content  # The encoder's name.
    path.write_bytes(content.replace(b"Lavf", "Café".encode("latin-1")))
    np.testing.assert_array_equal(read_audio(path), expected)


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus")])
def test_a_cut_mp4_or_webm_file_is_marked(tmp_path, name, codec):
    path = write_with_ffmpeg(tmp_path / name, codec, tone(4, 48000)[None], movflags="faststart")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert probe(path).cut_short
    assert 48000 < probe(path).frames == len(read_audio(path)) < 3 * 48000


def test_joined_m4a_files_are_both_read(tmp_path):
    path = write_with_ffmpeg(tmp_path / "a.m4a", "aac", tone(1, 48000)[None])
    path.write_bytes(path.read_bytes() * 2)
    assert probe(path).frames == len(read_audio(path)) == 96000


def test_the_length_of_an_mp3_inside_a_wav_file_is_what_is_read(tmp_path):
    path = write_with_ffmpeg(tmp_path / "a.wav", "libmp3lame", tone(1, 48000)[None])
    assert probe(path).frames == len(read_audio(path)) >= 48000
    assert not probe(path).notes


def test_a_playlist_with_a_recordings_name_is_not_followed(tmp_path, record):
    record("a.wav", 1)
    (path := tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile a.wav\n")
    with pytest.raises(AudioError, match="damaged, or not WAV"):
        probe(path)


@pytest.mark.parametrize(("gain", "offset"), [(-1, 0), (-0.95, 0), (-1, 0.3)])
def test_channels_that_cancel_are_named_and_one_can_be_picked(record, gain, offset):
    quiet = tone(1, 16000) / 1000
    path = record("a.wav", np.stack([quiet, gain * quiet], axis=1) + offset)
    with pytest.raises(AudioError, match=r"a\.wav: its channels cancel .* Pick one"):
        read_audio(path)
    np.testing.assert_allclose(read_audio(path, channel=0), quiet, atol=1e-7)


@pytest.mark.parametrize("live", [0, 1])
def test_dead_channels_do_not_count_as_cancelling(record, live):
    samples = np.tile(np.linspace(-0.3, 0.3, 64), (16000, 1))
    samples[:, 0] += live * tone(1, 16000)
    np.testing.assert_allclose(read_audio(record("a.wav", samples)), live * tone(1, 16000) / 64, atol=1e-6)
