"""`count`, and what it prints."""

from petl_methods.experiment.commands import Command, quoted

from sonar_cls.results.counts.counts import Counts
from sonar_cls.surveys.outputs import beside
from sonar_cls.workflows.counting import page_of


def show_counts(
    counts: Counts,
    events: str,
    decisions: str | list[str] | None,
    out: str,
    time_pattern: str | None,
    group_by: str | None,
) -> None:
    print(f"{counts.as_text()}\n")
    d = counts.judged.detections
    if not counts.missed:
        print(f"{d.sound.capitalize()}s that the {d.tool} missed are not counted.")
    if (thresholds := beside(out, "thresholds.csv")).exists() and not d.are_passages:
        print(f"Each recorder's threshold is in {thresholds}, which detect takes as --thresholds.")
    print(f"The counts are in {out}. Open {page_of(out)} for the plots, and a paragraph for your report.")
    if step := counts.next_sample():
        folder = decisions if isinstance(decisions, str) and decisions != "." else None
        options = {"sample": str(step[1]), "decisions": folder, "time_pattern": time_pattern, "group_by": group_by}
        flags = " ".join(f"--{name} {quoted(value)}" for name, value in options.items() if value)
        print(f"To {step[0]}: sonar-cls review {quoted(events)} {flags}")


count = Command(
    "sonar_cls:count",
    show_counts,
    main=("decisions", "out", "per", "calls_to_confirm", "precision", "time_pattern", "group_by", "overwrite"),
    defaults={"out": "counts.csv"},
)
