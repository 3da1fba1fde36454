"""`sonar-cls review`."""

import shlex


def review(
    events: str,
    *,
    out: str = "review.html",
    audio: str | None = None,
    decisions: str | None = None,
    page: int = 1,
    channel: int | None = None,
    label_column: str | None = None,
    overwrite: bool = False,
) -> None:
    """Make a page on which to hear detections or search hits, and accept, reject or relabel them.

    Args:
        events: What detect or search wrote, or any table of events.
        out: The page, one HTML file that needs no server.
        audio: The recordings' folder, or the one recording, if the table's own paths do not lead there.
        decisions: Earlier decisions, or their folder, if they are not with the recordings, the table or the page.
        page: More than 500 events are dealt into pages, each an even sample across classes and scores. Which one.
        channel: The channel to show, counted from 0. By default all are averaged.
        label_column: The column that holds the classes, where several could.
        overwrite: Replace the page that is there.
    """
    from sonar_cls.pages import review as reviewing

    path = reviewing.review(
        events,
        out,
        audio=audio,
        decisions=decisions,
        page=page,
        channel=channel,
        label_column=label_column,
        overwrite=overwrite,
        progress=True,
    )
    print(
        f"Open {path} in a browser. Put the decisions that it saves with the recordings, then:\n"
        f"  sonar-cls train {shlex.quote(audio) if audio else 'RECORDINGS'} --task detect"
    )
