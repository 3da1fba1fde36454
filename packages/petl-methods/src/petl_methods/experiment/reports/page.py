"""A study's report: one self-contained HTML page, the same tables in Markdown, and a CSV for each."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tabulate import tabulate

from petl_methods.experiment.files.outputs import replace_report
from petl_methods.experiment.files.tables import write_rows
from petl_methods.experiment.reports.frame import render_page


@dataclass(frozen=True)
class ReportTable:
    """Cells that are ready to read. With a `file_stem` it is also written as that CSV."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    file_stem: str | None = None

    def as_text(self) -> str:
        return tabulate(self.rows, self.columns, disable_numparse=True)

    def as_csv(self) -> str:
        write_rows(text := io.StringIO(newline=""), self.columns, self.rows)
        return "\ufeff" * (not text.getvalue().isascii()) + text.getvalue()

    def _as_markdown(self) -> str:
        rows = [[_markdown(str(cell)) for cell in row] for row in self.rows]
        return tabulate(rows, [_markdown(name) for name in self.columns], "github", disable_numparse=True)


@dataclass(frozen=True)
class Section:
    """`picture` is a PNG, from `charts`."""

    title: str
    text: str = ""
    table: ReportTable | None = None
    picture: bytes | None = None


@dataclass(frozen=True)
class Page:
    """`facts` say what was run; `warnings` are what a reader must know before trusting a figure."""

    title: str
    facts: Sequence[str]
    warnings: Sequence[str]
    sections: Sequence[Section]

    def write(self, folder: Path, also: Mapping[str, str] | None = None) -> Path:
        """Writes report.html, report.md, the CSVs and the texts that `also` names, and returns the page's path.

        It replaces an earlier report, but no file that the user wrote or edited.
        """
        html = render_page(__package__, "page.html", title=self.title, page=self)
        texts = {"report.html": html, "report.md": self._as_markdown(), **(also or {})}
        tables = (section.table for section in self.sections)
        texts |= {f"{table.file_stem}.csv": table.as_csv() for table in tables if table and table.file_stem}
        replace_report(folder, texts)
        return folder / "report.html"

    def _as_markdown(self) -> str:
        blocks = [f"# {_markdown(self.title)}", *map(_markdown, self.facts)]
        blocks += [f"> {_markdown(warning)}" for warning in self.warnings]
        for section in self.sections:
            if section.table:
                blocks += [f"## {_markdown(section.title)}", _markdown(section.text), section.table._as_markdown()]
        return "\n\n".join(filter(None, blocks)) + "\n"


@dataclass(frozen=True)
class StudyOutcome:
    """`page` is the HTML report, `summary` its main tables as text, and `failures` says why each failed run failed."""

    page: Path
    summary: str
    failures: dict[Path, str]


def mean_and_deviation(values: Sequence[float], digits: int = 1) -> str:
    """Over seeds, as "88.3 ± 1.2"; one seed has no deviation."""
    mean = f"{np.mean(values):.{digits}f}"
    return f"{mean} ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else mean


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))
