"""A run's results as the few lines that end a command."""

import re
from dataclasses import fields, replace

from sonar_cls.results.tables import Metrics, score_tables
from sonar_cls.settings import TrainSettings

_CLASSES_SHOWN = 24
_SETTING = re.compile(f"`({'|'.join(each.name for each in fields(TrainSettings))})`")


def results_text(metrics: Metrics) -> str:
    tables = score_tables(metrics)
    classes = tables.by_class.rows
    lines = ["", tables.overall.as_text(), "", replace(tables.by_class, rows=classes[:_CLASSES_SHOWN]).as_text()]
    if len(classes) > _CLASSES_SHOWN:
        lines.append(f"and {len(classes) - _CLASSES_SHOWN:,} more in metrics.json")
    lines += ["", *tables.remarks]
    if "auto" in metrics:
        lines.append(f"Chose {metrics['auto']['chosen']}. {metrics['auto']['reason']}")
    if "method" in metrics:
        result = f"{metrics['validation'][tables.main_score] or 0:.1%} {tables.main_score.replace('_', ' ')}"
        epoch = f"Epoch {metrics.get('best_epoch')} of {metrics.get('epochs')} was best on validation, with {result}."
        outcome = epoch if "best_epoch" in metrics else f"Validation has {result}."
        lines.append(f"{metrics['method']}, {metrics['trainable_parameters']:,} trained parameters. {outcome}")
    warnings = (f"warning: {each}" for kind in ("leaks", "caveats") for each in metrics.get(kind, ()))
    remarks = (_SETTING.sub(r"--\1", each) for each in (*metrics["notes"], *warnings))
    return "\n".join([*lines, metrics["split"]["description"], *remarks])
