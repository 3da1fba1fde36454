"""`lines`, and what it prints."""

from petl_methods.experiment.commands import Command

from sonar_cls.cli.surveys import fail_for
from sonar_cls.results.lines import Lines, main_propeller, summary, tonals_in
from sonar_cls.surveys.outputs import beside
from sonar_cls.wording import counted, some

_SHOWN = 20


def show_lines(result: Lines, out: str) -> None:
    if measured := [file for file, levels in result.band_levels.items() if len(levels)]:
        tonals = sum(map(tonals_in, result.tracks.values()))
        propellers = sum(any(main_propeller(tracks)) for tracks in result.tracks.values())
        print(
            f"Found {counted(tonals, 'tonal')} in {counted(len(measured), 'recording')}, "
            f"and a beat like a propeller's in {propellers or 'none'}."
        )
    else:
        print("No recording could be measured.")
    for file in list(result.tracks)[:_SHOWN]:
        found = [f"{summary(result.tracks[file])}."] * (file in measured)
        print(f"  {some([str(file)])}: {' '.join(found + result.notes[file])}")
    if len(result.tracks) > _SHOWN:
        print(f"  The other {len(result.tracks) - _SHOWN:,} are in {beside(out, 'files.csv')}.")
    if measured:
        print(f"Tonals and rates are in {out}, and levels in {beside(out, 'levels.csv')}.")
        print(f"Next, check them against the pictures in {beside(out, 'annotations')}.")
    fail_for(result.failures, out)


lines = Command(
    "sonar_cls:lines",
    show_lines,
    main=("out", "sensitivity", "max_frequency", "channel", "overwrite"),
    defaults={"out": "lines.csv"},
    reads_tables=False,
)
