import io
import re

import av
import numpy as np
import pytest
import soundfile
from audiofeat import AudioError, Clip, DeadTime, FeatureSettings, probe, read_audio, stream_channels, stream_windows
from audiofeat.audio.containers import chunked, flac
from audiofeat.audio.containers.ogg import checksum
from hypothesis import given, settings
from hypothesis import strategies as st

EXAMPLES = 10
FORMATS = {
    "wav": ("WAV", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"]),
    "rf64": ("RF64", ["PCM_16", "PCM_24"]),
    "w64": ("W64", ["PCM_16", "FLOAT"]),
    "aiff": ("AIFF", ["PCM_16", "PCM_24", "FLOAT"]),
    "caf": ("CAF", ["PCM_16", "PCM_24"]),
    "au": ("AU", ["PCM_16", "ULAW"]),
    "flac": ("FLAC", ["PCM_16", "PCM_24"]),
    "ogg": ("OGG", ["VORBIS"]),
    "opus": ("OGG", ["OPUS"]),
    "mp3": ("MP3", ["MPEG_LAYER_III"]),
}
# What a cut costs at most, besides what it removed: the page or frame that it fell in, and the decoder's delay.
UNIT = {"flac": 4096, "ogg": 48000, "opus": 48000, "mp3": 4 * 1152}


def encoded(kind, frames=40000, rate=16000, channels=1, subtype=None, seed=0):
    """A file's bytes, and what libsndfile reads from them."""
    samples = np.random.default_rng(seed).normal(0, 0.1, (frames, channels))
    soundfile.write(file := io.BytesIO(), samples, rate, subtype or FORMATS[kind][1][0], format=FORMATS[kind][0])
    with soundfile.SoundFile(io.BytesIO(file.getvalue())) as stored:
        return file.getvalue(), stored.read(dtype="float32", always_2d=True)


def with_length_scaled(content, kind, factor):
    content = bytearray(content)

    def scale(place, width, order, fixed=0):
        value = int.from_bytes(content[place : place + width], order)
        new = fixed + int((value - fixed) * factor)
        content[place : place + width] = new.to_bytes(width, order)

    data = content.find(b"SSND" if kind == "aiff" else b"data")
    fields = {
        "wav": [(4, 4, "little", data), (data + 4, 4, "little")],
        "rf64": [(20, 8, "little", data), (28, 8, "little"), (36, 8, "little")],
        "w64": [(16, 8, "little", data + 24), (data + 16, 8, "little", 24)],
        "aiff": [(4, 4, "big", data + 8), (content.find(b"COMM") + 10, 4, "big"), (data + 4, 4, "big", 8)],
        "caf": [(data + 4, 8, "big", 4)],
        "au": [(8, 4, "big")],
        "flac": [(22, 4, "big")],
        "mp3": [(content.find(b"Xing") + 8, 4, "big"), (content.find(b"Xing") + 12, 4, "big")],
    }
    page = content.rfind(b"OggS")
    for field in fields.get(kind, [(page + 6, 8, "little")]):
        scale(*field)
    if kind not in fields:
        content[page + 22 : page + 26] = bytes(4)
        content[page + 22 : page + 26] = checksum(bytes(content[page:]))
    return bytes(content)


def read_back(path, content):
    """The file's info and samples, which must agree on its length, in a stretch too."""
    path.write_bytes(content)
    info = probe(path)
    samples = np.concatenate(list(stream_channels(Clip(path))))
    assert samples.shape == (info.frames, info.channels)
    first = info.frames * 2 // 3
    stretch = np.concatenate(list(stream_channels(Clip(path, first / info.sample_rate))))
    np.testing.assert_array_equal(stretch, samples[first:])
    return info, samples


def recordings(kind):
    return st.fixed_dictionaries(
        {
            "frames": st.integers(60000, 80000),
            "rate": st.sampled_from([8000, 16000, 48000]),
            "channels": st.integers(1, 2),
            "subtype": st.sampled_from(FORMATS[kind][1]),
            "seed": st.integers(0, 2**16),
        }
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


@pytest.mark.parametrize("kind", FORMATS)
@settings(max_examples=EXAMPLES)
@given(data=st.data(), factor=st.just(0) | st.floats(0.01, 0.2) | st.floats(5, 1000))
def test_a_file_with_a_stale_zero_or_excessive_length_is_read_whole_with_a_note(folder, kind, data, factor):
    content, expected = encoded(kind, **data.draw(recordings(kind)))
    if kind in ("ogg", "opus"):
        factor *= 10 if factor > 1 else 1  # past what the last page could hold
    info, samples = read_back(folder / f"a.{kind}", with_length_scaled(content, kind, factor))
    assert info.notes
    if kind in ("ogg", "opus"):
        # FFmpeg reads these. It gives Opus at 48 kHz, and cannot know how much of the last packet is padding.
        assert info.seconds == pytest.approx(len(expected) / soundfile.info(io.BytesIO(content)).samplerate, abs=0.13)
    else:
        np.testing.assert_array_equal(samples[: len(expected)], expected)
        assert len(samples) - len(expected) <= (2 * 1152 if kind == "mp3" else 1)


@pytest.mark.parametrize("kind", FORMATS)
@settings(max_examples=EXAMPLES)
@given(data=st.data(), share=st.floats(0, 0.9999))
def test_a_file_that_is_cut_is_read_as_far_as_it_goes_or_refused_if_nothing_is_left(folder, kind, data, share):
    content, expected = encoded(kind, **data.draw(recordings(kind)))
    # Headers take up to a third of a small Ogg file.
    least = len(expected) * (share - (0.3 if kind == "ogg" else 0.06)) - UNIT.get(kind, 0)
    try:
        info, samples = read_back(folder / f"a.{kind}", content[: int(len(content) * share)])
    except AudioError:
        assert least <= 0
        with pytest.raises(AudioError):
            probe(folder / f"a.{kind}")
        return
    assert info.cut_short
    assert len(samples) >= least
    np.testing.assert_array_equal(samples[: len(expected)], expected[: len(samples)])


@pytest.mark.parametrize("kind", FORMATS)
@settings(max_examples=EXAMPLES)
@given(data=st.data(), same_length=st.booleans(), kept=st.just(1) | st.floats(0.85, 0.99))
def test_joined_files_are_all_read_even_if_the_first_was_cut(folder, kind, data, same_length, kept):
    recording = data.draw(recordings(kind))
    content, first = encoded(kind, **recording)
    more, second = encoded(kind, **recording | {"seed": 2**17, "frames": len(first) if same_length else 9001})
    info, samples = read_back(folder / f"a.{kind}", content[: int(len(content) * kept)] + more)
    assert "2 recordings joined" in info.notes[0]
    np.testing.assert_array_equal(samples[-len(second) :], second)
    held = len(samples) - len(second)
    assert held == len(first) if kept == 1 else held > 0.8 * len(first) - UNIT.get(kind, 0)
    np.testing.assert_array_equal(samples[: min(held, len(first))], first[:held])


@pytest.mark.parametrize("kind", FORMATS)
@given(harms=st.lists(st.tuples(st.integers(0, 120) | st.integers(0, 10**6), st.binary(min_size=1)), min_size=1))
def test_garbled_bytes_give_samples_or_one_line(folder, kind, harms):
    content = bytearray(encoded(kind, 20000)[0])
    for place, garbage in harms:
        content[place % len(content) : place % len(content) + len(garbage)] = garbage
    (path := folder / f"a.{kind}").write_bytes(content)
    try:
        said = f"{path}: {len(read_audio(path))} samples"
    except AudioError as error:
        said = str(error)
    assert re.fullmatch(rf"{re.escape(str(path))}: .+", said)


ID3V1 = b"TAG" + b"title".ljust(125, b"\0")
ID3V2 = b"ID3\4\0\0\0\0\0\x20" + b"\xff\xfb\x90\0" * 8


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        *((kind, b"", b"") for kind in FORMATS),
        *((kind, b"", after) for kind in ("wav", "flac", "ogg", "mp3") for after in (ID3V1, bytes(500), b"\r\n")),
        ("wav", b"", b"LIST\4\0\0\0INFO" + b"Ab1 \3\0\0\0xyz\0"),
        ("wav", b"", b"Ab1 \x21\0\0\0" + b"x" * 33),
        ("wav", b"", b"LIST\0\4\0\0INFO and then the copy stopped"),
        ("wav", b"", ID3V2),
        ("aiff", b"", b"ANNO\0\0\0\x20" + b"x" * 32),
        ("flac", ID3V2, b""),
        ("mp3", ID3V2, ID3V1),
    ],
)
def test_tags_and_padding_are_neither_sound_nor_damage(tmp_path, kind, before, after):
    content, expected = encoded(kind)
    info, samples = read_back(tmp_path / f"a.{kind}", before + content + after)
    assert (info.notes, info.cut_short) == ((), False)
    np.testing.assert_array_equal(samples, expected)


def test_metadata_after_samples_of_no_stated_length_is_not_taken_for_sound(tmp_path):
    content, expected = encoded("wav", subtype="PCM_16")
    _, samples = read_back(tmp_path / "a.wav", with_length_scaled(content, "wav", 0) + b"LIST\4\0\0\0INFO")
    np.testing.assert_array_equal(samples, expected)


def test_samples_too_long_for_the_headers_field_are_read_in_slices(tmp_path, monkeypatch):
    monkeypatch.setattr(chunked, "_SLICE_BYTES", 50000)
    content, expected = encoded("wav", channels=2, subtype="PCM_24")
    np.testing.assert_array_equal(read_back(tmp_path / "a.wav", with_length_scaled(content, "wav", 0.1))[1], expected)


@pytest.mark.parametrize("copies", [1, 2, 3])
def test_a_join_in_a_long_flac_file_is_found_from_the_order_of_its_frames(tmp_path, monkeypatch, copies):
    monkeypatch.setattr(flac, "_SEARCHED_BYTES", 0)
    content, expected = encoded("flac", 100000)
    np.testing.assert_array_equal(read_back(tmp_path / "a.flac", content * copies)[1], np.tile(expected, (copies, 1)))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_join_of_two_sample_rates_is_refused_with_its_time(tmp_path, kind):
    (path := tmp_path / f"a.{kind}").write_bytes(encoded(kind)[0] + encoded(kind, rate=48000)[0])
    with pytest.raises(AudioError, match=r"different sample rates or channel counts are joined at 2\.5 s"):
        probe(path)


def by_ffmpeg(container_format, codec, samples, **options):
    with av.open(file := io.BytesIO(), "w", container_format, options) as container:
        stream = container.add_stream(codec, 48000, layout="mono", bit_rate=96000)
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate, frame.pts = 48000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


@pytest.fixture(scope="module")
def twelve_seconds():
    samples = np.random.default_rng(0).normal(0, 0.1, 12 * 48000).astype(np.float32)
    return {kind: encoded(kind, 12 * 16000)[0] for kind in ("mp3", "ogg", "opus", "flac")} | {
        "cbr.mp3": by_ffmpeg("mp3", "mp3", samples, write_xing="0"),
        "m4a": by_ffmpeg("mp4", "aac", samples),
        "mka": by_ffmpeg("matroska", "aac", samples, cluster_time_limit="500"),
        "aac": by_ffmpeg("adts", "aac", samples),
    }


def harmed(content, shares, left):
    for share in sorted(shares, reverse=True):
        place = int(len(content) * share)
        content = content[:place] + bytes(left) + content[place + 3000 :]
    return content


@pytest.mark.parametrize(
    ("kind", "shares", "left"),
    [
        *((kind, [0.5], left) for kind in ("mp3", "ogg", "opus") for left in (3000, 0)),
        *((kind, [0.25, 0.6], 3000) for kind in ("cbr.mp3", "ogg", "opus", "m4a", "mka")),
    ],
)
def test_a_damaged_stretch_is_dead_time_and_what_follows_keeps_its_time(tmp_path, twelve_seconds, kind, shares, left):
    (whole := tmp_path / f"whole.{kind}").write_bytes(twelve_seconds[kind])
    info, _ = read_back(path := tmp_path / f"a.{kind}", harmed(twelve_seconds[kind], shares, left))
    assert info.notes == ("A damaged stretch inside it is read as silence of the same length.",)
    assert probe(path, timed=True).seconds == pytest.approx(12, abs=0.12)
    before, after = (read_audio(each, 16000, start=10.5, end=11.5) for each in (whole, path))
    lag = np.correlate(after, before[100:-100]).argmax() - 100
    # Matroska counts in milliseconds.
    assert abs(lag) <= (32 if kind == "mka" else 1)
    assert np.corrcoef(after[100 + lag : lag - 100], before[100:-100])[0, 1] > 0.9
    list(stream_windows(Clip(path), FeatureSettings(), 1, dead := DeadTime()))
    assert all(np.abs(dead.spans - 12 * share).min() < 1.5 for share in shares)


@pytest.mark.parametrize(
    ("kind", "shares", "left"), [("mp3", [0.25, 0.6], 3000), ("cbr.mp3", [0.5], 0), ("aac", [0.5], 3000)]
)
def test_a_loss_of_unknown_length_is_refused_for_timed_work(tmp_path, twelve_seconds, kind, shares, left):
    info, _ = read_back(path := tmp_path / f"a.{kind}", harmed(twelve_seconds[kind], shares, left))
    assert not info.times_hold
    assert 9 < info.seconds < 12
    with pytest.raises(AudioError, match="its times cannot be known"):
        probe(path, timed=True)


@pytest.mark.parametrize("left", [3000, 0])
def test_a_flac_file_with_a_damaged_stretch_is_refused(tmp_path, twelve_seconds, left):
    (path := tmp_path / "a.flac").write_bytes(harmed(twelve_seconds["flac"], [0.5], left))
    with pytest.raises(AudioError, match="damaged"):
        read_audio(path)


def test_a_variable_rate_mp3_with_no_xing_frame_is_read_whole(tmp_path):
    # Loud, then quiet: the first frame's bit rate says little about the rest.
    samples = np.random.default_rng(0).normal(0, 0.2, 441000) * (np.arange(441000) < 9000)
    soundfile.write(file := io.BytesIO(), samples, 44100, format="MP3")
    with av.open(io.BytesIO(file.getvalue())) as container:
        content = b"".join(bytes(packet) for packet in container.demux())
    info, _ = read_back(tmp_path / "a.mp3", content)
    assert soundfile.info(tmp_path / "a.mp3").duration < 5
    assert info.seconds == pytest.approx(10, abs=0.06)
    assert "no Xing frame" in info.notes[0]


def test_a_decoder_that_stops_early_is_noted_from_then_on(tmp_path, monkeypatch, caplog):
    (path := tmp_path / "a.wav").write_bytes(encoded("wav")[0])
    blocks = iter([np.ones((8000, 1), np.float32), np.empty((0, 1), np.float32), np.empty((0, 1), np.float32)])
    monkeypatch.setattr(soundfile.SoundFile, "read", lambda *args, **kwargs: next(blocks))
    assert len(read_audio(path)) == probe(path).frames == 8000
    assert probe(path).notes[0] in caplog.text


def test_a_repair_is_logged_once_and_not_by_probe(tmp_path, caplog):
    (path := tmp_path / "a.wav").write_bytes(with_length_scaled(encoded("wav", 160000)[0], "wav", 0.2))
    assert probe(path).seconds == 10
    assert not caplog.records
    assert [len(read_audio(path, start=start)) for start in (0, 9)] == [160000, 16000]
    [record] = caplog.records
    assert re.match(r".*a\.wav \(10\.0 s\): Its header gives too short a length", record.getMessage())
