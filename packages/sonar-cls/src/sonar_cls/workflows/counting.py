"""`sample` and `count`: from any detector's table and a reviewer's verdicts to counts with intervals."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Literal

from petl_methods import InputError
from petl_methods.experiment.files import Written, claim, write_table, write_text

from sonar_cls.data.annotations.finding import may_be_review
from sonar_cls.data.corpora.event import Event
from sonar_cls.results.counts.counts import Counts, counts_of
from sonar_cls.results.counts.reading import read_detections, read_heard, read_verdicts
from sonar_cls.results.counts.sampling import sample_order
from sonar_cls.results.counts.site_thresholds import THRESHOLD_COLUMNS, check_wanted
from sonar_cls.results.counts.verdicts import DISAGREEMENT_COLUMNS, judge
from sonar_cls.surveys.outputs import beside
from sonar_cls.wording import some

logger = logging.getLogger(__name__)


def sample(
    events: str | Path | Iterable[Any],
    size: int,
    *,
    time_pattern: str | None = None,
    group_by: str | None = None,
    label_column: str | None = None,
) -> list[Event]:
    """A random sample of detections, in the order to judge them in. You can stop anywhere, or ask for more later.

    It is spread over classes, recorders, days and scores, and is the same at every call. The arguments are `count`'s.
    """
    detections = read_detections(events, time_pattern, group_by, label_column)
    return detections.events(sample_order(detections, size))


def count(
    events: str | Path | Iterable[Any],
    decisions: str | Path | Sequence[str | Path] | Iterable[Any] | None = None,
    out: str | Path | None = None,
    *,
    per: Literal["hour", "day", "week", "month"] = "day",
    calls_to_confirm: int = 1,
    precision: float | None = None,
    false_alarms_per_hour: float | None = None,
    threshold: float | None = None,
    annotations: str | Path | None = None,
    time_pattern: str | None = None,
    group_by: str | None = None,
    label_column: str | None = None,
    overwrite: bool = False,
) -> Counts:
    """Count the true calls among detections, with 95% intervals, from the verdicts on a random sample of them.

    Args:
        events: What detect wrote or returned, a table of passages, or any tool's table or folder of tables.
        decisions: The files that the review page saved, or their folder.
        out: The CSV of counts. Its page, and each recorder's threshold, go beside it.
        per: The period to count by.
        calls_to_confirm: How many accepted calls confirm presence in a period.
        precision: Set each recorder's threshold so that this share of its detections is true. By default 0.9.
        false_alarms_per_hour: Set each recorder's threshold for this rate instead.
        threshold: Count only the detections with this score or more. The calls below it are estimated apart.
        annotations: Tables of recordings in which a person marked every call. They show what share was missed.
        time_pattern: How the files' names give their time, in strftime's codes. By default as recorders write it.
        group_by: A regular expression. Its match in a file's name is the file's recorder.
        label_column: The column that holds the classes, where several could.
        overwrite: Replace outputs that were edited, or are of another table.
    """
    check_wanted(precision, false_alarms_per_hour)
    table = Path(events).expanduser() if isinstance(events, str | Path) else None
    if table and not table.exists():
        raise InputError(f"{table} does not exist. Give a table of detections, or a folder of them.")
    given = decisions if isinstance(decisions, list | tuple) else [decisions]
    inputs = [each for each in (table, annotations, *given) if isinstance(each, str | Path)]
    with _held(Path(out).expanduser(), table, inputs, overwrite) if out else nullcontext() as write:
        verdicts = read_verdicts(decisions)
        judged = judge(read_detections(events, time_pattern, group_by, label_column), verdicts)
        if verdicts and not judged.status.any():
            raise InputError(
                f"No verdict matches a detection in {table or 'the survey'}. The first is at {verdicts[0].start:g} s "
                f"in {some([verdicts[0].path or 'no recording'])}. Are they from a review of another table?"
            )
        heard = read_heard(annotations) if annotations else []
        counts = counts_of(judged, per, calls_to_confirm, threshold, heard)
        for warning in counts.warnings:
            logger.warning("%s", warning)
        if write:
            write(counts, counts.thresholds(precision, false_alarms_per_hour))
    return counts


def page_of(out: str | Path) -> Path:
    return Path(out).with_suffix(".html")


@contextmanager
def _held(
    out: Path, table: Path | None, inputs: Sequence[str | Path], overwrite: bool
) -> Iterator[Callable[[Counts, list[dict[str, Any]]], None]]:
    """Counting the same table again replaces the outputs unasked, as long as they are as they were written."""
    if out.suffix.lower() in (".html", ".htm", ".xlsx", ".xls", ".ods", ".pdf") or not out.name:
        raise InputError(
            f"`out` names the table of counts, such as counts.csv, and not {out}. The page goes beside it."
        )
    paths = out, page_of(out), beside(out, "thresholds.csv"), beside(out, "disagreements.csv")
    with claim(*paths, overwrite=True, inputs=inputs):
        written, header = Written.read(out.with_name(f".{out.name}.written")), {"counted": table and table.name}
        for path in (path for path in paths if path.exists()):
            if path != out and path not in written:
                raise InputError(f"{path} was not written by this count, and is in its way. Choose another `out`.")
            if path not in written and may_be_review(path):
                raise InputError(f"{path} holds verdicts, which would be lost. Choose another `out`.")
            if written.header and "counted" not in written.header:
                raise InputError(f"{out} holds a survey's results. Choose another `out`.")
            if not overwrite and (written.is_edited(path) or written.header != header):
                cause = "exists" if path not in written else "has been edited" if written.is_edited(path) else ""
                raise InputError(f"{path} {cause or 'is of another table'}. Choose another `out`, or pass `overwrite`.")

        def write(counts: Counts, thresholds: list[dict[str, Any]]) -> None:
            from sonar_cls.pages.count_page import count_page  # matplotlib is slow to import.

            page = count_page(counts, thresholds)
            with written.rewriting(header):
                written.write(out, partial(write_table, columns=counts.columns, rows=counts))
                written.write(paths[1], partial(write_text, text=page))
                if thresholds:
                    written.write(paths[2], partial(write_table, columns=THRESHOLD_COLUMNS, rows=thresholds))
                if rows := counts.disagreements:
                    written.write(paths[3], partial(write_table, columns=DISAGREEMENT_COLUMNS, rows=rows))

        yield write
