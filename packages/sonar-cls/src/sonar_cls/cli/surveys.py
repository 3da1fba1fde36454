"""What `predict` and `search` print."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.commands import quoted

from sonar_cls.results.passages import heard_in
from sonar_cls.results.timelines import Timelines
from sonar_cls.surveys.outputs import beside
from sonar_cls.wording import counted, some
from sonar_cls.workflows.searching import Hit

_ANSWERS_SHOWN, _HITS_SHOWN = 20, 10


def show_timelines(result: Timelines, out: str, raven: bool, audacity: bool, spectrogram: bool) -> None:
    print(f"{result.as_text()}\n")
    for each in result.timelines[:_ANSWERS_SHOWN]:
        print(f"{some([str(each.path)])}: {heard_in(each, result._passages.parts[each.path])}")
    if (others := len(result.timelines) - _ANSWERS_SHOWN) > 0:
        print(f"and {counted(others, 'more file')}")
    passages, files = beside(out, "passages.csv"), beside(out, "files.csv")
    print(f"\nPassages are in {passages}. Each segment's answer is in {out}, and each file's in {files}.")
    asked = {"Raven tables": raven, "Audacity labels": audacity, "spectrograms": spectrogram}
    if written := [name for name, is_asked in asked.items() if is_asked]:
        print(f"The {' and '.join(written)} are in {beside(out, 'annotations')}.")
    if any(result.hours()):
        print(
            f"Presence is in {beside(out, 'hours.csv')}, {beside(out, 'days.csv')} and {beside(out, 'presence.png')}."
        )
    if any(result.passages()):
        print(f"To listen to the passages: sonar-cls review {quoted(str(passages))}")
    elif spectrogram:
        print("To see what the recordings hold, open their spectrograms.")
    else:
        print("To see what the recordings hold, repeat the command with --spectrogram.")
    fail_for(result.failures, out)


def fail_for(failures: Mapping[Path, str], out: str) -> None:
    if failures:
        raise InputError(
            f"{counted(len(failures), 'file')} could not be read or annotated; {beside(out, 'files.csv')} says why."
        )


def show_hits(hits: Sequence[Hit], out: str) -> None:
    own = sum(hit.is_example for hit in hits)
    print(f"Found {counted(len(hits), 'sound')} like the examples{f', {own:,} of them the examples' * bool(own)}.\n")
    for hit in hits[:_HITS_SHOWN]:
        where = f"{some([hit.path])}, {hit.start:.2f} to {hit.end:.2f} s"
        print(f"{hit.score:.3f}  {some([hit.label])}  {where}{' (an example)' if hit.is_example else ''}")
    print(f"\nThey are in {out}, best first. To listen and give verdicts: sonar-cls review {quoted(out)}")
