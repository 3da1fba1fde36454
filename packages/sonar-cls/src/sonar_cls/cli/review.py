"""`review`, and what it prints."""

from pathlib import Path

from petl_methods.experiment.commands import Command, quoted

from sonar_cls.results.counts.columns import holds_passages


def show_review(
    page: Path,
    events: str,
    sample: int | None,
    best: str | None,
    calls_to_confirm: int,
    audio: str | None,
    decisions: str | None,
    time_pattern: str | None,
    group_by: str | None,
    label_column: str | None,
) -> None:
    print(f"Open {page} in a browser, give your verdicts, and press Save.")
    if sample is None and best is None and not holds_passages(Path(events).expanduser()):
        print("To teach a detector, move the saved file to the recordings' folder and run:")
        print(f"  sonar-cls train {quoted(audio) if audio else 'RECORDINGS'} --task detect")
        return
    kept = Path(decisions).expanduser() if decisions else page.parent
    folder = kept if kept.is_dir() else kept.parent
    options = {
        "decisions": str(folder),
        "per": best != "day" and best,
        "calls_to_confirm": calls_to_confirm > 1 and str(calls_to_confirm),
        "time_pattern": time_pattern,
        "group_by": group_by,
        "label_column": label_column,
    }
    flags = "".join(f" --{name} {quoted(value)}" for name, value in options.items() if value)
    print(f"Then move the saved file to {folder.absolute()} and run:\n  sonar-cls count {quoted(events)}{flags}")


review = Command(
    "sonar_cls:review", show_review, main=("out", "sample", "best", "audio", "decisions", "page", "overwrite")
)
