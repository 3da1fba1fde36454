"""What `sonar-cls audit` prints."""

from json import dumps

from petl_methods.experiment.commands import Command

from sonar_cls.data.audits.findings import Audit


def show(findings: Audit, json: bool = False) -> None:
    """The report.

    Args:
        findings: What was found.
        json: Print every finding as JSON.
    """
    print(dumps(findings.as_dict(), indent=2) if json else findings.as_text())


_MAIN = ("task", "subfolders", "group_by", "annotations", "all_heard", "write_split", "json")
audit = Command("sonar_cls:audit", show, main=_MAIN)
