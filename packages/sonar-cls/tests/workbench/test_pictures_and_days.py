from datetime import datetime

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls.workbench.catalogue import Recording
from sonar_cls.workbench.tiles import COLUMNS, NOISE, ROWS, STEPS_PER_DB, Tile, drawn, measured
from workbench_client import served

RATE, SECONDS = 8000, 200
TIME = np.arange(RATE * SECONDS) / RATE


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Red noise, with two like calls: one across a tile's edge, and one beside a bang. Then a dropout."""
    noise = np.random.default_rng(0).normal(0, 0.01, len(TIME))
    samples = noise + np.convolve(noise, np.ones(8), "same")
    for start in (15.5, 40.0):
        samples += 0.02 * np.sin(2 * np.pi * 1500 * TIME) * ((start <= TIME) & (start + 1 > TIME))
    samples[44 * RATE : 44 * RATE + 400] += np.random.default_rng(1).uniform(-0.8, 0.8, 400)
    samples[100 * RATE : 110 * RATE] = 0
    soundfile.write(path := tmp_path_factory.mktemp("tiles") / "a.flac", samples, RATE)
    return Recording(1, "a.flac", path, SECONDS, RATE)


def decibels(recording, *place, **more):
    """(ROWS, COLUMNS) over the noise, from the lowest frequency up."""
    picture = np.frombuffer(drawn(recording, None, Tile(*place, **more))[0], np.uint8).reshape(ROWS, COLUMNS)[::-1]
    return np.where(picture, (picture.astype(float) - NOISE) / STEPS_PER_DB, np.nan)


@pytest.mark.parametrize(("low", "high"), [(0, 4000), (1400, 1800), (0, 1550)])
def test_a_call_is_drawn_at_its_time_and_frequency(recording, low, high):
    picture = decibels(recording, -4, 2, low, high)[:, :170]  # From 32 s, in sixteenths of a second.
    row = np.nanmean(picture[:, 128:144], axis=1).argmax()
    assert low + (row + 0.5) / ROWS * (high - low) == pytest.approx(1500, abs=(high - low) / 200)
    loud = np.flatnonzero(picture[row] > picture[row].max() - 6)
    assert (32 + loud.min() / 16, 32 + (loud.max() + 1) / 16) == pytest.approx((40, 41), abs=0.13)


def test_a_call_looks_the_same_across_a_tiles_edge_and_beside_a_bang(recording):
    strip = np.hstack([decibels(recording, -4, index, 0, 4000) for index in range(3)])[145:155].max(axis=0)
    before, after, beside_bang = strip[250:256].mean(), strip[256:262].mean(), strip[642:654].mean()
    assert before > 15
    assert after == pytest.approx(before, abs=1)
    assert beside_bang == pytest.approx(before, abs=1)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(level=st.integers(-9, 1), top=st.sampled_from([100, 900, 4000]), sharpness=st.integers(-2, 2))
def test_noise_is_equally_dark_at_any_zoom(recording, level, top, sharpness):
    picture = decibels(recording, level, int(60 / COLUMNS / 2.0**level), top / 4, top, sharpness=sharpness)
    assert np.nanmedian(picture) == pytest.approx(0, abs=2.5)


def test_no_signal_and_the_time_past_the_end_are_blank(recording):
    is_blank = np.isnan(decibels(recording, 0, 0, 0, 4000)).all(axis=0)
    assert np.flatnonzero(is_blank).tolist() == [*range(101, 109), *range(SECONDS, COLUMNS)]


def test_a_wide_tile_is_sampled_at_first_and_says_so(recording):
    assert [drawn(recording, None, Tile(0, 0, 0, 4000, is_quick=quick))[1] for quick in (True, False)] == [True, False]


def test_a_box_is_measured_at_its_loudest_frequency(recording):
    hertz, level = measured(recording, None, 39.8, 41.2, 1200, 1900)
    assert hertz == pytest.approx(1500, abs=5)
    assert level > 15


@pytest.mark.parametrize(("kind", "top", "line"), [("lofar", 1000, 310), ("demon", 100, 12)])
def test_a_ships_lines_are_drawn_at_their_frequencies(tmp_path, kind, top, line):
    time = TIME[: 40 * RATE]
    noise = np.random.default_rng(0).normal(0, 0.05, len(time)) * (1 + 0.5 * np.sin(2 * np.pi * 12 * time))
    soundfile.write(tmp_path / "ship.wav", noise + 0.02 * np.sin(2 * np.pi * 310 * time), RATE)
    picture = decibels(Recording(1, "ship.wav", tmp_path / "ship.wav", 40, RATE), -3, 0, 0, top, kind=kind)
    assert (picture.mean(axis=1).argmax() + 0.5) / ROWS * top == pytest.approx(line, abs=top / 200)


def test_a_recording_that_crosses_midnight_gives_each_day_its_part(tmp_path):
    (tmp_path / "audio").mkdir()
    for name in ("REEF_20240501_235940.wav", "undated.wav"):
        soundfile.write(tmp_path / "audio" / name, np.random.default_rng(len(name)).normal(0, 0.1, 60_000), 1000)
    with served(tmp_path / "audio", tmp_path / "project") as client:
        reef = client.ids()["REEF_20240501_235940.wav"]
        client.mark(reef, 30)
        client.mark(reef, 10, 25, kind="heard")
        cells = {
            (c["recorder"], c["day"]): (c["seconds"], c["heard"], c["calls"]) for c in client.ask("overview")["cells"]
        }
        assert cells == {("REEF", "2024-05-01"): (20, 10, 0), ("REEF", "2024-05-02"): (40, 5, 1), ("", ""): (60, 0, 0)}
        assert [each["id"] for each in client.ask("recordings", cell="2024-05-02 REEF")["recordings"]] == [reef]
        assert client.ask("moment", recorder="REEF", time=datetime(2024, 5, 2, 0, 0, 5)) == {"id": reef, "start": 25}
        refused = client.get("moment", params={"recorder": "REEF", "time": "2024-05-03T00:00"})
        assert refused.text == "Nothing was recorded then. The nearest recording begins at 2024-05-01 23:59:40."
