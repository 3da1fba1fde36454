from datetime import datetime, timedelta
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.data.recorders import place

RATE = 1000
JUNE = datetime(2024, 6, 1, 5)


@pytest.mark.parametrize(
    ("names", "options", "recorders"),
    [
        (["5436.180320152506.wav", "5437.180320152506.wav"], {}, ["5436", "5437"]),
        (["north/20240501_060000.WAV", "south/20240501_060000.WAV"], {}, ["north", "south"]),
        (["2024-05-01/S4_20240501_060000.wav", "2024/05/S4_20240502_060000.wav"], {}, ["S4", "S4"]),
        (["A_20240501_060000_CH01.wav", "A_20240501_060000_CH02.wav"], {}, ["A CH01", "A CH02"]),
        ([f"bay{n}_20240501_0{n}0000.wav" for n in range(3)], {}, ["bay"] * 3),
        ([f"bay{n}_20240501_060000.wav" for n in range(3)], {}, ["bay0", "bay1", "bay2"]),
        ([f"site{n}_20240501_0{n}0000.wav" for n in range(3)], {}, ["site0", "site1", "site2"]),
        ([f"{n}_20240501_0{i}0000.wav" for i, n in enumerate([54, 70, 91])], {}, ["54", "70", "91"]),
        ([f"S{n % 3}_2024050{1 + n // 3}_0{n % 3}0000.wav" for n in range(6)], {}, ["S0", "S1", "S2"] * 2),
        ([f"000{n % 3}_2024050{1 + n // 3}_0{n % 3}0000.wav" for n in range(6)], {}, [""] * 6),
        (
            [f"2024050{n}_060000_{'east' if n < 3 else 'west'}.wav" for n in range(1, 5)],
            {},
            ["east"] * 2 + ["west"] * 2,
        ),
        (["20240501_060000T.wav", "20240502_060000.wav", "20240503_060000_edit.wav"], {}, [""] * 3),
        (["06/20240601_060000.wav", "north/20240601_060000.wav"], {}, ["06", "north"]),
        (["05/20240531_060000.wav", "06/20240601_060000.wav"], {}, ["", ""]),
        (["01/20240601_230000.wav", "01/20240602_030000.wav", "02/20240602_230000.wav"], {}, [""] * 3),
        (["May Lake/20240501_060000.wav", "Day Creek/20240502_060000.wav"], {}, ["May Lake", "Day Creek"]),
        (["pond_May/20240501_060000.wav", "Pond 2024-07-15/20240601_060000.wav"], {}, ["pond", "pond"]),
        ([f"AM000{1 + n // 2}_2024050{1 + n}_060000.wav" for n in range(6)], {}, [f"AM000{n}" for n in "112233"]),
        (["x 010524_0600.wav", "y 010524_0600.wav"], {"time_pattern": "%d%m%y_%H%M"}, ["x", "y"]),
        (["20240501_060000_east.wav", "20240501_060000_west.wav"], {"group_by": "_([a-z]+)$"}, ["east", "west"]),
    ],
)
def test_recorders_are_told_apart_by_folder_and_name_but_not_by_date_or_counter(names, options, recorders):
    origins = place([Path("survey", name) for name in names], **options)
    assert [each.recorder for each in origins.values()] == recorders


def noise(seed, seconds=4):
    return np.random.default_rng(seed).normal(0, 0.1, round(seconds * RATE))


def put(path, samples, serial=None, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(path, "w", rate, 1) as file:
        if serial:
            file.comment = f"Recorded by AudioMoth {serial} at medium gain"
        file.write(samples)
    return path


def recorders_of(paths):
    return [each.recorder for each in place(paths).values()]


def test_numbered_sites_in_early_june_are_no_dates(tmp_path):
    files = [(f"0{site}", day) for site in range(1, 7) for day in (1, 2, 3)]
    paths = [put(tmp_path / site / f"2024060{day}_050000.WAV", noise(i)) for i, (site, day) in enumerate(files)]
    assert recorders_of(paths) == [site for site, _ in files]


FILINGS = [
    "{site}/{stamp}",
    "{site}/card{card}/{stamp}",
    "{site}/SD_{card}/Data/{stamp}",
    "card {card}/{site}/{stamp}",
    "{site}_deployment{card}/{stamp}",
    "{site}/{time:%Y/%m/%d}/{stamp}",
    "{site}/{time:%B}/{counter:04}_{stamp}",
    "{time:%Y-%m-%d}/{site}/{stamp}",
    "{time:%Y/%m/%d}/{site}/{stamp}",
    "{time:%y%m%d}/{site}_{stamp}",
    "{site}_{time:%Y%m%d}/{stamp}",
    "{site}_{stamp}",
    "{site}_{counter:04}_{stamp}",
    "{stamp}_at{site}_{counter:04}",
    "Data{card}/{site}_{time:%Y-%m-%dT%H-%M-%S}",
    "{serial}.{time:%y%m%d%H%M%S}",
]


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(
    st.sampled_from(FILINGS),
    st.sampled_from([["01", "02", "06"], ["north", "south"], ["A1", "A2", "A3"], ["site9", "site10"]]),
    st.sampled_from([-2, 0, 211]),
    st.sampled_from([timedelta(0), timedelta(seconds=1), timedelta(hours=1), timedelta(days=4)]),
    st.randoms(use_true_random=False),
)
def test_each_site_is_one_recorder_however_it_is_filed(filing, sites, first_day, stagger, random):
    with TemporaryDirectory() as folder:
        truth = {}
        for number, site in enumerate(sites):
            for counter in range(4):
                time = JUNE + timedelta(days=first_day + counter) + number * stagger
                fields = {"site": site, "serial": 5436 + number, "card": 1 + counter // 2, "counter": counter + 1}
                name = filing.format(time=time, stamp=f"{time:%Y%m%d_%H%M%S}", **fields)
                truth[put(Path(folder, f"{name}.wav"), noise(len(truth)))] = site
        origins = place(random.sample(list(truth), len(truth)))
    for first, second in combinations(truth, 2):
        assert (origins[first].recorder == origins[second].recorder) == (truth[first] == truth[second])


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.sets(
        st.tuples(
            st.sampled_from(["", "card1", "card2", "2024-06-01"]), st.integers(0, 9), st.sampled_from(["", "_b"])
        ),
        min_size=2,
        max_size=7,
    )
)
def test_one_recorder_never_makes_two_sounds_at_once(files):
    with TemporaryDirectory() as folder:
        starts = {
            put(Path(folder, below, f"20240601_0500{4 * step:02}{suffix}.wav"), noise(index, 8)): 4 * step
            for index, (below, step, suffix) in enumerate(sorted(files))
        }
        origins = place(starts)
    clashes = [pair for pair in combinations(starts, 2) if abs(starts[pair[0]] - starts[pair[1]]) < 8]
    assert all(origins[first].recorder != origins[second].recorder for first, second in clashes)
    assert clashes or len({each.recorder for each in origins.values()}) <= 2


def test_cards_that_ran_at_once_are_two_recorders_though_both_heard_one_loud_hum(tmp_path):
    hum = 0.5 * np.sin(np.arange(4 * RATE))
    paths = [put(tmp_path / f"card{card}" / "20240601_050000.wav", hum + noise(card) / 10) for card in (1, 2)]
    assert recorders_of(paths) == ["card1", "card2"]


def test_a_copy_or_a_piece_of_a_file_is_of_its_recorder(tmp_path):
    sound = np.r_[np.zeros(25 * RATE), noise(0, 30)]
    paths = [
        put(tmp_path / "wav" / "20240601_050000.wav", sound),
        put(tmp_path / "flac" / "20240601_050000.flac", sound / 2),
        put(tmp_path / "wav" / "20240601_050000_8k.ogg", soxr.resample(sound, RATE, 8000), rate=8000),
        put(tmp_path / "wav" / "20240601_050030.wav", sound[30700:40000]),
    ]
    assert recorders_of(paths) == [""] * 4


def test_a_clock_that_runs_a_little_slow_makes_no_second_recorder(tmp_path):
    paths = [put(tmp_path / f"20240601_05{minute:02}00.wav", noise(minute, 61.5)) for minute in range(3)]
    assert recorders_of(paths) == [""] * 3


@pytest.mark.parametrize(
    ("folders", "days", "recorders"),
    [
        (["", ""], [1, 2], ["24A", "24B"]),
        (["pond/card1", "pond/card2"], [1, 2], ["pond"] * 2),
        (["pond"] * 2, [1, 1], ["pond/24A", "pond/24B"]),
    ],
)
def test_serial_numbers_in_headers_tell_recorders_apart_but_for_a_sites_replacement(tmp_path, folders, days, recorders):
    paths = [
        put(tmp_path / folder / f"2024060{day}_05000{index}.wav", noise(index), f"24{'AB'[index]}")
        for index, (folder, day) in enumerate(zip(folders, days, strict=True))
    ]
    elsewhere = put(tmp_path / "wood" / "20240601_050000.wav", noise(9))
    assert recorders_of([*paths, elsewhere]) == [*recorders, "wood"]


@pytest.mark.parametrize(("hours", "groups"), [((5, 5), ["a 2024-06-01", "b 2024-06-01"]), ((5, 9), ["2024-06-01"])])
def test_folders_part_a_day_of_annotated_files_only_if_they_recorded_at_once(tmp_path, hours, groups):
    for folder, hour in zip("ab", hours, strict=True):
        for minute in range(2):
            path = put(tmp_path / folder / f"20240601_0{hour}0{minute}00.wav", noise([ord(folder), minute]))
            path.with_suffix(".txt").write_text("1\t2\tcall\n")
    assert sorted({entry.vessel for entry in read_recordings(tmp_path).entries}) == groups


@pytest.mark.parametrize(("days", "groups"), [("123", ["a 1", "a 2", "b 3"]), (["1", "", ""], ["a", "a", "b"])])
def test_where_some_days_are_not_given_the_site_alone_is_the_group(tmp_path, days, groups):
    rows = [f"{put(tmp_path / f'{i}.wav', noise(i)).name},1,2,call,{'aab'[i]},{day}" for i, day in enumerate(days)]
    (tmp_path / "calls.csv").write_text("\n".join(["file,start,end,label,site,day", *rows]))
    assert [entry.vessel for entry in read_recordings(tmp_path).entries] == groups
