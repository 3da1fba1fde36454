"""What `predict` and `search` print."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from petl_methods import InputError

from sonar_cls.results.timelines import Timelines
from sonar_cls.surveys.outputs import beside
from sonar_cls.wording import counted, some
from sonar_cls.workflows.searching import Hit

_VERDICTS_SHOWN, _HITS_SHOWN = 20, 10


def show_timelines(result: Timelines, out: str, raven: bool, audacity: bool, spectrogram: bool) -> None:
    for each in result.timelines[:_VERDICTS_SHOWN]:
        confidence = "" if math.isnan(each.confidence) else f" ({each.confidence:.0%})"
        print(f"{some([str(each.path)])}: {each.verdict}{confidence}")
    also = f", annotations in {beside(out, 'annotations')}" * (raven or audacity or spectrogram)
    print(f"{counted(len(result.timelines), 'file')}: segments in {out}, verdicts in {beside(out, 'files.csv')}{also}.")
    fail_for(result.failures, out)


def fail_for(failures: Mapping[Path, str], out: str) -> None:
    if failures:
        raise InputError(
            f"{counted(len(failures), 'file')} could not be read or annotated; {beside(out, 'files.csv')} says why."
        )


def show_hits(hits: Sequence[Hit], out: str) -> None:
    for hit in hits[:_HITS_SHOWN]:
        where = f"{some([hit.path])}, {hit.start:.2f} to {hit.end:.2f} s"
        print(f"{hit.score:.3f}  {some([hit.label])}  {where}{' (an example)' if hit.is_example else ''}")
    own = sum(hit.is_example for hit in hits)
    print(f"{counted(len(hits), 'hit')} in {out}{f', {own:,} of them among the examples' if own else ''}.")
