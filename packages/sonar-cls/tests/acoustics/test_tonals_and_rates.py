import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal
from sonar_cls import InputError
from sonar_cls.acoustics.demon import demongram
from sonar_cls.acoustics.families import with_families
from sonar_cls.acoustics.findings import lines_of
from sonar_cls.acoustics.levels import nominal_hz
from sonar_cls.acoustics.lofar import lofargram
from sonar_cls.acoustics.propellers import propeller_of
from sonar_cls.acoustics.stretches import Stretch
from sonar_cls.acoustics.tonals import tonals_of
from sonar_cls.acoustics.tracks import Line, Tracks
from vessel_passes import SEAS, Vessel, passing, sea

RATE = 4000
TIME = np.arange(20 * RATE) / RATE


def noise(seed=0):
    return sea("white", np.random.default_rng(seed), 20, RATE)


def tone(hz):
    return np.sin(2 * np.pi * hz * TIME)


def found(samples):
    return [(line.kind, round(line.hz, 1)) for line in lines_of(Stretch(samples, RATE))]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([12, 30, 55]), st.sampled_from([8000, 11025]))
def test_a_vessels_tonals_family_and_rates_are_all_found_within_a_bin_and_nothing_else(seed, level, rate):
    vessel = Vessel.drawn(random := np.random.default_rng(seed))
    *tonals, shaft, blade = lines_of(Stretch(passing(vessel, random, 20, rate, level, 3), rate))
    shift = vessel.doppler(0, 20)
    assert [line.hz for line in tonals] == pytest.approx(np.sort(vessel.tonals) * shift, abs=0.5)
    family = [line.harmonic for line in tonals if abs(line.fundamental_hz - vessel.firing * shift) < 0.1]
    assert set(family) >= {1, 2, 3, 4, 5, 6}
    assert (shaft.kind, blade.kind, blade.harmonic) == ("shaft", "blade", vessel.blades)
    assert (shaft.hz, blade.hz) == pytest.approx(vessel.shaft * shift * np.array([1, vessel.blades]), abs=0.1)


@pytest.mark.parametrize("kind", SEAS)
def test_noise_gives_lines_no_more_often_than_is_stated(kind):
    random = np.random.default_rng(7)
    stretches = [Stretch(sea(kind, random, 20, RATE), RATE) for _ in range(30)]
    assert not any(map(lines_of, stretches))
    assert sum(bool(tonals_of(each, 0.2)) for each in stretches) <= 6
    assert sum(bool(propeller_of(each.modulation, 0.2)) for each in stretches) <= 6


def test_a_tonals_height_is_its_power_over_the_noise_in_the_windows_width():
    (line,) = lines_of(Stretch(noise() + 0.05 * tone(300), RATE))
    assert line.db == pytest.approx(10 * np.log10(0.05**2 / 2 / (0.05**2 / (RATE / 2) * 0.75)), abs=0.7)


def test_a_faint_tonal_is_followed_through_the_fastest_doppler_shift():
    (line,) = lines_of(Stretch(noise() + 0.005 * signal.chirp(TIME, 908, 20, 892), RATE))
    assert (line.hz, line.drift) == (pytest.approx(900, abs=0.5), pytest.approx(-16, abs=2))


@pytest.mark.parametrize(
    "sound",
    [
        noise() / 10 + 0.5 * (TIME % 7 < 1) * np.sin(2 * np.pi * (100 + 50 * (TIME % 7)) * (TIME % 7)),
        noise() / 10 + 0.5 * (abs(TIME - 9) < 1) * tone(300),
        noise() * np.where(abs(TIME - 9) < 1, 300, 1),
        noise() * np.where(TIME > 9, 100, 1),
        np.cumsum(noise()),
        signal.resample(noise()[: len(TIME) // 8], len(TIME)),
    ],
    ids=["upcalls", "beep", "bang", "step", "flow noise", "empty bands"],
)
def test_calls_bangs_and_odd_spectra_give_no_line(sound):
    assert found(sound) == []


def test_neither_rounding_nor_the_beat_of_two_tonals_is_a_line():
    assert found(np.round(2**14 * tone(440.2)) / 2**15) == [("tonal", 440.2)]
    assert found(noise() + tone(610) + tone(622)) == [("tonal", 610), ("tonal", 622)]


@pytest.mark.parametrize(
    ("depths", "rates"),
    [
        ({12: 0.3}, [("blade", 12)]),
        ({8: 0.3, 16: 0.2, 24: 0.12}, [("blade", 8)]),
        ({2.5: 0.3, 5: 0.15, 7.5: 0.12, 10: 0.2}, [("shaft", 2.5), ("blade", 10)]),
        ({5: 0.15, 7.5: 0.15, 12.5: 0.3}, [("shaft", 2.5), ("blade", 12.5)]),
        ({2: 0.3, 4: 0.2, 6: 0.12}, [("shaft", 2)]),
        ({1.75 * n: 0.1 + 0.04 * (n == 18) for n in range(1, 24)}, [("shaft", 1.8)]),
    ],
    ids=["one line", "blade harmonics", "strong shaft", "shaft by spacing", "no blade stands out", "a knock"],
)
def test_blades_are_counted_only_where_a_harmonic_stands_out(depths, rates):
    random = np.random.default_rng(0)
    beat = sum(depth * np.sin(2 * np.pi * (hz * TIME + random.uniform())) for hz, depth in depths.items())
    lines = lines_of(Stretch(noise() * np.sqrt(np.maximum(1 + 2 * beat, 0)), RATE))
    assert [(line.kind, line.hz) for line in lines] == [(kind, pytest.approx(hz, abs=0.1)) for kind, hz in rates]
    assert all(bool(line.harmonic) == (rates[0][0] == "shaft") for line in lines)


def test_two_families_are_told_apart_and_unrelated_tonals_seldom_make_one():
    hz = sorted([*(50.0 * n for n in (1, 2, 3, 5)), *(37.3 * n for n in (2, 3, 4, 5, 6)), 411.1])
    families = {line.hz: (line.harmonic, round(line.fundamental_hz, 1)) for line in with_families(tonals(hz))}
    assert [families[each] for each in (250, 74.6, 411.1)] == [(5, 50), (2, 37.3), (0, 0)]
    random = np.random.default_rng(0)
    scattered = [with_families(tonals(np.sort(random.uniform(5, 500, 15)))) for _ in range(100)]
    assert sum(any(line.harmonic for line in each) for each in scattered) <= 5


def tonals(hz):
    return [Line("tonal", each, 10) for each in hz]


def test_a_track_outlasts_a_fade_and_a_lone_line_continues_a_shaft():
    tracks = Tracks()
    shaft, lone = Line("shaft", 2.3, 20, 0, 1, 2.3), Line("blade", 2.3, 10)
    heard = [[*tonals([100]), lone], [shaft], [*tonals([100.5]), lone], [], [], [], tonals([100])]
    for index, lines in enumerate(heard):
        tracks.add(lines, 20 * index, 20 * index + 20)
    rows = tracks.table()[["kind", "start", "end", "low_hz", "high_hz"]].tolist()
    assert rows == [("shaft", 0, 60, 2.3, 2.3), ("tonal", 0, 60, 100, 100.5), ("tonal", 120, 140, 100, 100)]


def test_band_levels_are_those_of_a_tone_and_of_white_noise():
    bands = Stretch(noise() + 0.5 * tone(1000), RATE).bands.mean(axis=0)
    assert nominal_hz(len(bands))[:3] + nominal_hz(len(bands))[-3:] == [10, 12.5, 16, 1000, 1250, 1600]
    widths = 10 ** (np.arange(10, 33) / 10) * (10**0.05 - 10**-0.05)
    expected = 0.05**2 * widths / (RATE / 2) + 0.125 * (np.arange(10, 33) == 30)
    assert (np.abs(10 * np.log10(bands / expected)) < 0.05 + 3.5 / np.sqrt(widths)).all()


def test_grams_show_a_line_at_its_frequency_and_time_over_a_background_of_0_db():
    late = TIME > 10
    sound = noise() * (1 + 0.5 * late * tone(7.3)) + 0.05 * late * tone(123.5)
    for gram, hz in ((lofargram(sound, RATE), 123.5), (demongram(sound, RATE), 7.3)):
        assert gram.db.shape == (len(gram.seconds), len(gram.hz))
        assert gram.hz[gram.db[-1].argmax()] == pytest.approx(hz)
        assert gram.db[0].max() < 12 < 20 < gram.db[-1].max()
        assert np.mean(10 ** (gram.db[0] / 10)) == pytest.approx(1, abs=0.25)


def test_grams_refuse_too_little_sound():
    with pytest.raises(InputError, match="LOFAR needs 2 s"):
        lofargram(noise()[:RATE], RATE)
    with pytest.raises(InputError, match="DEMON needs 4 s"):
        demongram(noise()[: 3 * RATE], RATE)
