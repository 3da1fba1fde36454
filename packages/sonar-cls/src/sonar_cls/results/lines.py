"""The tonals, propeller rates and levels of many recordings, as tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sonar_cls.acoustics.levels import nominal_hz
from sonar_cls.wording import counted

COLUMNS = ("path", "start", "end", "kind", "hz", "db", "low_hz", "high_hz", "fundamental_hz", "harmonic", "blades")
FILE_COLUMNS = ("path", "tonals", "shaft_hz", "blade_hz", "blades", "error", "notes")


@dataclass(frozen=True)
class Lines:
    """What `lines` measured. Iterating gives the rows of its CSV, so `pandas.DataFrame` takes it.

    Attributes:
        tracks: Of each recording that could be read, its lines as a structured array.
        band_levels: Of each, a row for each stretch: its start, its end, and the decibels in all bands and in each.
        unit: Of those levels.
        failures: What went wrong with each recording that could not be read or drawn.
        notes: Sentences on what was repaired in each recording, or is lacking from it.
    """

    tracks: Mapping[Path, np.ndarray]
    band_levels: Mapping[Path, np.ndarray]
    unit: str
    failures: Mapping[Path, str]
    notes: Mapping[Path, list[str]]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for file, tracks in self.tracks.items():
            for start, end, hz, db, low, high, fundamental, kind, number in tracks.tolist():
                family = (round(fundamental, 2), number) if number else (None, None)
                heard = (
                    round(start, 3),
                    round(end, 3),
                    kind,
                    round(hz, 2),
                    round(db, 1),
                    round(low, 2),
                    round(high, 2),
                )
                blades = number if number and kind == "blade" else None
                yield dict(zip(COLUMNS, (str(file), *heard, *family, blades), strict=True))

    @property
    def level_columns(self) -> list[str]:
        bands = max((levels.shape[1] - 3 for levels in self.band_levels.values()), default=0)
        return ["path", "start", "end", "unit", "broadband", *(f"{hz:g}_hz" for hz in nominal_hz(bands))]

    def levels(self) -> Iterator[dict[str, Any]]:
        """A row for each stretch of about 20 s, with the decibels in each decidecade band that its recording holds."""
        columns = self.level_columns
        for file, levels in self.band_levels.items():
            for row in levels:
                cells = (str(file), *row[:2].round(3).tolist(), self.unit, *row[2:].round(1).tolist())
                yield dict.fromkeys(columns) | dict(zip(columns, cells, strict=False))

    def files(self) -> Iterator[dict[str, Any]]:
        """A row for each recording, with the propeller that was heard longest, or why it has no results."""
        for file in dict.fromkeys([*self.tracks, *self.failures]):
            tracks, found = self.tracks.get(file), (None,) * 4
            cells = found if tracks is None else (tonals_in(tracks), *main_propeller(tracks))
            notes = " ".join(self.notes.get(file, ()))
            yield dict(zip(FILE_COLUMNS, (str(file), *cells, self.failures.get(file), notes), strict=True))


def tonals_in(tracks: np.ndarray) -> int:
    return int((tracks["kind"] == "tonal").sum())


def main_propeller(tracks: np.ndarray) -> tuple[float | None, float | None, int | None]:
    """The shaft rate, blade rate and blades of the one that was heard longest. Each is None if it was not found."""
    rates = tracks[tracks["kind"] != "tonal"]
    if not len(rates):
        return None, None, None
    longest = max(rates, key=lambda rate: (rate["end"] - rate["start"], rate["harmonic"]))
    if longest["kind"] == "shaft":
        is_its_own = (rates["harmonic"] > 1) & np.isclose(rates["fundamental_hz"], longest["hz"], rtol=0.03)
        longest = max(rates[is_its_own], key=lambda rate: rate["end"] - rate["start"], default=longest)
    hz, fundamental, blades = round(longest["hz"].item(), 2), longest["fundamental_hz"].item(), int(longest["harmonic"])
    if longest["kind"] == "shaft":
        return hz, None, None
    return (round(fundamental, 2), hz, blades) if blades else (None, hz, None)


def propeller_text(tracks: np.ndarray) -> str:
    shaft, blade, blades = main_propeller(tracks)
    if shaft is None:
        return "no propeller found" if blade is None else f"blade or shaft rate {blade:.2f} Hz"
    return f"shaft rate {shaft:.2f} Hz" + (f", blade rate {blade:.2f} Hz, {blades} blades" if blades else "")


def summary(tracks: np.ndarray) -> str:
    return f"{counted(tonals_in(tracks), 'tonal')}, {propeller_text(tracks)}"
