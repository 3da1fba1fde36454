"""`detect`, and what it prints."""

from petl_methods.experiment.commands import Command, quoted

from sonar_cls.cli.surveys import fail_for
from sonar_cls.results.counts.counts import FIRST_SAMPLE
from sonar_cls.results.survey import Survey
from sonar_cls.surveys.outputs import beside


def show_survey(survey: Survey, out: str, raven: bool, audacity: bool) -> None:
    print(
        f"{survey.as_text()}\n\nThe detections are in {out}, and notes on each recording in {beside(out, 'files.csv')}."
    )
    if raven or audacity:
        print(f"Each recording's annotations are in {beside(out, 'annotations')}.")
    if any(survey.hours()):
        hours, days, picture = (beside(out, each) for each in ("hours.csv", "days.csv", "presence.png"))
        print(f"Detections by hour and day are in {hours}, {days} and {picture}.")
    elif not any(row["clock_time"] for row in survey.files()):
        print("No recording has a clock time. To count by hour and day, give a --time_pattern such as %d%m%y_%H%M.")
    if len(survey):
        size = min(len(survey), FIRST_SAMPLE)
        print(f"To find how many are true, judge a sample: sonar-cls review {quoted(out)} --sample {size}")
    fail_for(survey.failures, out)


detect = Command(
    "sonar_cls:detect",
    show_survey,
    main=(
        *("out", "threshold", "false_alarms_per_hour", "thresholds"),
        *("raven", "audacity", "time_pattern", "channel", "overwrite"),
    ),
    defaults={"out": "events.csv"},
)
