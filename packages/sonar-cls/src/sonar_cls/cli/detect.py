"""`detect`, and what it prints."""

from petl_methods.experiment.commands import Command, quoted

from sonar_cls.cli.surveys import fail_for
from sonar_cls.results.survey import Survey
from sonar_cls.surveys.outputs import beside


def show_survey(survey: Survey, out: str, raven: bool, audacity: bool) -> None:
    also = f", annotations in {beside(out, 'annotations')}" * (raven or audacity)
    print(
        f"{survey.as_text()}\n\nEvents are in {out}, each file's count and notes in {beside(out, 'files.csv')}{also}."
    )
    if any(survey.hours()):
        print(
            f"Presence is in {beside(out, 'hours.csv')}, {beside(out, 'days.csv')} and {beside(out, 'presence.png')}."
        )
    elif not any(row["clock_time"] for row in survey.files()):
        print("No file has a clock time. For presence by hour and day, give a --time_pattern such as %d%m%y_%H%M.")
    if len(survey):
        print(f"To listen to them and correct them: sonar-cls review {quoted(out)}")
    fail_for(survey.failures, out)


detect = Command(
    "sonar_cls:detect",
    show_survey,
    main=("out", "threshold", "false_alarms_per_hour", "raven", "audacity", "time_pattern", "channel", "overwrite"),
    defaults={"out": "events.csv"},
    reads_tables=False,
)
