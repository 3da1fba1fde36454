"""A run's results as the few lines that end a command."""

import re
from collections.abc import Iterator
from dataclasses import fields, replace

from sonar_cls.pages.openings import classifier_opening, detector_opening
from sonar_cls.results.event_scores import RATE
from sonar_cls.results.tables import Metrics, score_tables, scored_part, site_table
from sonar_cls.settings import TrainSettings
from sonar_cls.wording import counted

_CLASSES_SHOWN, _SITES_SHOWN, _WORST_SHOWN = 24, 8, 3
_SITE_FIGURES = ("hours", "events", "recall", "f1", RATE, "count_error")
_SETTING = re.compile(f"`({'|'.join(each.name for each in fields(TrainSettings))})`")


def results_text(metrics: Metrics) -> str:
    tables = score_tables(metrics)
    classes = tables.by_class.rows
    result, more = (detector_opening if metrics.get("task") == "detect" else classifier_opening)(metrics)
    lines = [f"{'On synthetic audio: ' * metrics['synthetic']}{result}", *more[1:]]
    lines += ["", tables.overall.as_text(), "", replace(tables.by_class, rows=classes[:_CLASSES_SHOWN]).as_text()]
    if len(classes) > _CLASSES_SHOWN:
        lines.append(f"and {len(classes) - _CLASSES_SHOWN:,} more in metrics.json")
    lines += [*_site_lines(metrics), "", *tables.remarks]
    if "auto" in metrics:
        lines.append(f"The model is {metrics['auto']['chosen']}. {metrics['auto']['reason']}")
    if "best_epoch" in metrics:
        epoch = f"epoch {metrics['best_epoch']} of {metrics['epochs']}, which did best in validation"
        size = counted(metrics["trainable_parameters"], "parameter")
        lines.append(f"Tuning by {metrics['method']} trained {size}. Kept {epoch}.")
    warnings = (f"warning: {each}" for kind in ("leaks", "caveats") for each in metrics.get(kind, ()))
    remarks = (_SETTING.sub(r"--\1", each) for each in (*metrics["notes"], *warnings))
    return "\n".join([*lines, metrics["split"]["description"], *remarks])


def _site_lines(metrics: Metrics) -> Iterator[str]:
    part = scored_part(metrics)
    sites, days = (metrics[part].get(breakdown, []) for breakdown in ("sites", "days"))
    # With one day at each site, the two tables would be the same.
    for breakdown, levels in {"sites": sites if len(sites) != len(days) else [], "days": days}.items():
        if len(levels) < 2:
            continue
        shown = levels if len(levels) <= _SITES_SHOWN else _worst(levels)
        yield from ("", site_table(metrics, part, breakdown, shown, _SITE_FIGURES).as_text())
        if shown is not levels:
            yield f"The worst of {len(levels):,} {breakdown}, by F1 and by false alarms. All are in metrics.json."


def _worst(levels: list[Metrics]) -> list[Metrics]:
    """A day with no events has no F1, and can fail only by its false alarms."""
    by_f1 = sorted((each for each in levels if each["events"]), key=lambda each: (each["f1"], -each["events"]))
    by_rate = sorted((each for each in levels if each[RATE]), key=lambda each: -each[RATE])
    lowest = by_f1[:_WORST_SHOWN]
    return lowest + [each for each in by_rate[:_WORST_SHOWN] if each not in lowest] or levels[:_WORST_SHOWN]
