"""`review`, and what it prints."""

from pathlib import Path

from petl_methods.experiment.commands import Command, quoted


def show_review(page: Path, audio: str | None) -> None:
    print(
        f"Open {page} in a browser. Put the decisions that it saves with the recordings, then:\n"
        f"  sonar-cls train {quoted(audio) if audio else 'RECORDINGS'} --task detect"
    )


review = Command("sonar_cls:review", show_review, main=("out", "audio", "decisions", "page", "overwrite"))
