from pathlib import Path

import pytest
from sonar_cls.data.recorders import place


@pytest.mark.parametrize(
    ("names", "options", "recorders"),
    [
        (["5436.180320152506.wav", "5437.180320152506.wav"], {}, ["5436", "5437"]),
        (["north/20240501_060000.WAV", "south/20240501_060000.WAV"], {}, ["north", "south"]),
        (["2024-05-01/S4_20240501_060000.wav", "2024/05/S4_20240502_060000.wav"], {}, ["S4", "S4"]),
        (["A_20240501_060000_CH01.wav", "A_20240501_060000_CH02.wav"], {}, ["A CH01", "A CH02"]),
        ([f"bay{n}_20240501_0{n}0000.wav" for n in range(3)], {}, ["bay"] * 3),
        ([f"bay{n}_20240501_060000.wav" for n in range(3)], {}, ["bay0", "bay1", "bay2"]),
        (["x 010524_0600.wav", "y 010524_0600.wav"], {"time_pattern": "%d%m%y_%H%M"}, ["x", "y"]),
        (["20240501_060000_east.wav", "20240501_060000_west.wav"], {"group_by": "_([a-z]+)$"}, ["east", "west"]),
    ],
)
def test_recorders_are_told_apart_by_folder_and_name_but_not_by_date_or_counter(names, options, recorders):
    origins = place([Path("survey", name) for name in names], **options)
    assert [each.recorder for each in origins.values()] == recorders
