from datetime import datetime
from pathlib import Path

import pytest
from audiofeat import AudioError, clock_time
from hypothesis import given
from hypothesis import strategies as st

RECORDERS = Path(__file__).resolve().parents[5] / "shared" / "data" / "recorders"


def spelled(time):
    """Unlike ==, this tells one zone from another."""
    return time and time.isoformat(" ")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("671129638.180320152506.wav", "2018-03-20 15:25:06"),
        ("STClip.180320152506.wav", "2018-03-20 15:25:06"),
        ("5122.201103101525.wav", "2020-11-03 10:15:25"),
        ("20210501_233200.WAV", "2021-05-01 23:32:00"),
        ("20210501_233200T.WAV", "2021-05-01 23:32:00"),
        ("S4A01234_0+1_20190630$050000.wav", "2019-06-30 05:00:00"),
        ("NOPP6_EST_20090328_001500.flac", "2009-03-28 00:15:00"),
        ("GSC_2000-05-19_00-15-00.flac", "2000-05-19 00:15:00"),
        ("2021-05-01 at 11.32.00 PM.m4a", "2021-05-01 23:32:00"),
        ("2021-05-01_23h32.wav", "2021-05-01 23:32:00"),
        ("a_20210501_233200-0130.wav", "2021-05-01 23:32:00"),
        ("a_20210501_233200-0000.wav", "2021-05-01 23:32:00"),
        ("S_20210501_233200-0500.wav", "2021-05-01 23:32:00-05:00"),
        ("Swift_20210501_233200(-0330).wav", "2021-05-01 23:32:00-03:30"),
        ("S_20210501_233200_+05:45.wav", "2021-05-01 23:32:00+05:45"),
        ("SanctSound_CI01_01_671399971_181115000002.flac", "2018-11-15 00:00:02"),
        ("SanctSound_GR01_05_5421_201103101525.flac", "2020-11-03 10:15:25"),
        ("bay_671399971_201103101525.wav", "2020-11-03 10:15:25"),
        ("bay_5122.201103101525.wav", "2020-11-03 10:15:25"),
        ("take_0001_201103101525.wav", None),
        ("SOCAL41N_110122_231730.x.wav", "2011-01-22 23:17:30"),
        ("GofMX_DT03_201103_101525_df100.x.flac", "2020-11-03 10:15:25"),
        ("Hawaii05_110122_231730.d20.X.WAV", "2011-01-22 23:17:30"),
        ("a_20210501233200_20210502003200.wav", "2021-05-01 23:32:00"),
        ("ICLISTEN1251_20210501T233200.125Z.wav", "2021-05-01 23:32:00.125000+00:00"),
        ("20210501T233200+1000_REC.flac", "2021-05-01 23:32:00+10:00"),
        ("20210501T233200-0330.flac", "2021-05-01 23:32:00-03:30"),
        ("buoy_UTC_20210501_233200.wav", "2021-05-01 23:32:00+00:00"),
        ("20210501_233200_UTC-5.wav", "2021-05-01 23:32:00-05:00"),
        ("dutch_20210501_233200Zoo.wav", "2021-05-01 23:32:00"),
        *((name, None) for name in ("a.wav", "20210501.wav", "20210501_0001.wav", "20211301_000000.wav")),
        *((name, None) for name in ("01052021_233200.wav", "210501_233200.wav", "site.201103101525.wav")),
        ("20210501_233200/a.wav", None),
        ("copied_20220101_000000_of_20210501_233200.wav", None),
    ],
)
def test_a_name_gives_its_time_and_nothing_is_guessed(name, expected):
    assert spelled(clock_time(name)) == expected


@given(
    time=st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)),
    spelling=st.sampled_from(["%Y%m%d_%H%M%S", "%Y-%m-%d_%H-%M-%S", "%Y%m%dT%H%M%S", "%Y_%m_%d_%H_%M_%S"]),
    prefix=st.sampled_from(["", "SMA01234_", "site 7-"]),
)
def test_any_time_comes_back_from_a_name(time, spelling, prefix):
    name = f"{prefix}{time:{spelling}}.wav"
    assert clock_time(name) == clock_time(name, spelling) == time.replace(microsecond=0)


def moth(zone):
    return b"LIST", f"INFOICMT\x50\0\0\0Recorded at 23:32:00 01/05/2021 ({zone}) by AudioMoth".ljust(92, "\0")


@pytest.mark.parametrize(
    ("name", "chunk", "expected"),
    [
        ("a.wav", moth("UTC"), "2021-05-01 23:32:00+00:00"),
        ("a.wav", moth("UTC-3:30"), "2021-05-01 23:32:00-03:30"),
        ("20210501_233200.wav", moth("UTC+2"), "2021-05-01 23:32:00+02:00"),
        ("20210501_213200.wav", moth("UTC+2"), "2021-05-01 23:32:00+02:00"),
        ("piece_20210501_234000.wav", moth("UTC"), "2021-05-01 23:40:00"),
        ("a.wav", (b"guan", "GUANO|Version: 1.0\nTimestamp: 2021-05-01T23:32:00.5\n"), "2021-05-01 23:32:00.500000"),
        ("a.wav", (b"guan", "GUANO|Version:1.0\nTimestamp:2021-05-01 23:32:00-4:00\0"), "2021-05-01 23:32:00-04:00"),
        ("a.wav", (b"bext", "\0" * 320 + "2021:05:0123-32-00" + "\0" * 264), "2021-05-01 23:32:00"),
        ("a.wav", (b"bext", "\0" * 602), None),
    ],
)
@pytest.mark.parametrize("place", ["before the samples", "after them"])
def test_a_header_gives_its_time_unless_the_name_gives_another(record, name, chunk, expected, place):
    path = record(name, 0.01, subtype="PCM_16")
    content, (kind, text) = path.read_bytes(), chunk
    split = content.index(b"data") if place == "before the samples" else len(content)
    added = kind + len(text).to_bytes(4, "little") + text.encode() + bytes(len(text) % 2)
    path.write_bytes(content[:split] + added + content[split:])
    assert spelled(clock_time(path)) == expected


@pytest.mark.skipif(not RECORDERS.exists(), reason="needs ../shared/data/recorders")
def test_real_recorders_files_give_their_times():
    assert spelled(clock_time(RECORDERS / "AUDIOMOTH.WAV")) == "2021-05-01 23:32:00+00:00"
    assert spelled(clock_time(RECORDERS / "STClip.180320152506.wav")) == "2018-03-20 15:25:06"


@pytest.mark.parametrize(
    ("name", "pattern", "expected"),
    [
        ("unit123456_010521_2332 (2).wav", "%d%m%y_%H%M", "2021-05-01 23:32:00"),
        ("pond 1-May-2021 9.05.wav", "%d-%b-%Y %H.%M", "2021-05-01 09:05:00"),
        ("x2021121_2332+0200.wav", "%Y%j_%H%M%z", "2021-05-01 23:32:00+02:00"),
        ("x(210501)GMT.wav", "(%y%m%d)%Z", "2021-05-01 00:00:00+00:00"),
        ("999999_210501.wav", "%y%m%d", "2021-05-01 00:00:00"),
        ("20210501_233200.wav", "%y%m%d_%H%M%S", None),
    ],
)
def test_a_users_pattern_is_searched_for_within_the_name(name, pattern, expected):
    assert spelled(clock_time(name, pattern)) == expected


@pytest.mark.parametrize("pattern", ["", "YYYYMMDD", "%H%M%S", "%Y%m%d%Q", "%Y%m%d_%H%m", "%Y%m%d%"])
def test_a_pattern_that_cannot_give_a_date_is_refused(pattern):
    with pytest.raises(AudioError, match="the time pattern"):
        clock_time("a.wav", pattern)
