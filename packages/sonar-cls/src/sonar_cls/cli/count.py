"""`count`, and what it prints."""

from petl_methods.experiment.commands import Command, quoted

from sonar_cls.results.counts.counts import ALL, Counts
from sonar_cls.surveys.outputs import beside
from sonar_cls.workflows.counting import page_of

FIRST_SAMPLE = 200


def show_counts(
    counts: Counts,
    events: str,
    decisions: str | list[str] | None,
    out: str,
    time_pattern: str | None,
    group_by: str | None,
) -> None:
    print(f"{counts.as_text()}\n")
    if not counts.missed:
        print("Calls that the detector missed are not counted.")
    if (thresholds := beside(out, "thresholds.csv")).exists():
        print(f"Each recorder's threshold is in {thresholds}, which detect takes as --thresholds.")
    more = sum(row["verdicts_to_halve"] for row in counts.totals() if row["recorder"] == ALL)
    folder = decisions if isinstance(decisions, str) and decisions != "." else None
    options = {"decisions": folder, "time_pattern": time_pattern, "group_by": group_by}
    size = counts.sample_size + more if counts.sample_size else FIRST_SAMPLE
    review = f"sonar-cls review {quoted(events)} --sample {size}"
    review += "".join(f" --{name} {quoted(value)}" for name, value in options.items() if value)
    print(f"The counts are in {out}. Open {page_of(out)} for the plots, and a paragraph for your report.")
    if more:
        aim = "halve the intervals, judge more" if counts.sample_size else "get estimates, judge a sample"
        print(f"To {aim}: {review}")


count = Command(
    "sonar_cls:count",
    show_counts,
    main=("decisions", "out", "per", "calls_to_confirm", "precision", "time_pattern", "group_by", "overwrite"),
    defaults={"out": "counts.csv"},
)
