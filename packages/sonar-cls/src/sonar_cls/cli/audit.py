"""What `sonar-cls audit` prints."""

from json import dumps

from petl_methods.experiment.commands import Command, quoted

from sonar_cls.data.audits.findings import Audit
from sonar_cls.paths import Paths, paths_of
from sonar_cls.wording import counted


def show(findings: Audit, data: Paths, json: bool = False) -> None:
    """The report.

    Args:
        findings: What was found.
        data: As it was given.
        json: Print every finding as JSON.
    """
    if json:
        print(dumps(findings.as_dict(), indent=2))
        return
    problems = len(findings.warnings) + len(findings.unreadable)
    verdict = f"{counted(problems, 'problem')} to look at, below" if problems else "no problem"
    command = " ".join(["sonar-cls train", *(quoted(str(each)) for each in paths_of(data))])
    print(f"Checked {counted(findings.total.files, 'file')}, and found {verdict}.\n\n{findings.as_text()}\n")
    command += " --task detect" * bool(findings.annotations)
    print(f"To train, run this with any options that you gave here: {command}")


_MAIN = ("task", "subfolders", "group_by", "annotations", "all_heard", "write_split", "json")
audit = Command("sonar_cls:audit", show, main=_MAIN)
