"""Tables of events, as people and other tools write them. A new format is one module and one line in `FORMATS`."""

import logging
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.annotations import audacity, birdnet, database, dcase, plain, raven, sonic_visualiser
from sonar_cls.data.annotations.labels import respelt, spelling_note, usual_spellings
from sonar_cls.data.annotations.same_sounds import on_channel
from sonar_cls.data.annotations.tables import Format, Opening, Table
from sonar_cls.data.corpora.event import Event

logger = logging.getLogger(__name__)

# The first that recognises a file reads it, so the particular come before the general.
FORMATS: tuple[Format, ...] = (
    database.FORMAT,
    raven.FORMAT,
    birdnet.FORMAT,
    dcase.FORMAT,
    sonic_visualiser.FORMAT,
    plain.FORMAT,
    audacity.FORMAT,
)


def read_annotations(path: str | Path, label_column: str | None = None) -> list[Event]:
    """The events of a Raven, Audacity, BirdNET, DCASE, Sonic Visualiser or plain table, or of a workbench's marks.

    Args:
        path: The table. Its format is told from what it holds.
        label_column: The column that holds the classes, where several could.
    """
    path = Path(path).expanduser()
    events = on_channel(read_named(path, label_column).events, None)
    if spellings := usual_spellings(events):
        logger.warning("%s: %s", path, spelling_note(spellings))
    return [respelt(event, spellings) for event in events]


def read_named(path: Path, label_column: str | None) -> Table:
    """A table that the user named, and which therefore must be one of events."""
    if (kind := format_of(opening_of(path))) is None:
        raise not_annotations(path)
    return kind.read(path, label_column)


def opening_of(path: Path) -> Opening:
    return database.OPENING if database.is_database(path) else Opening.of(path)


def format_of(opening: Opening) -> Format | None:
    return next((each for each in FORMATS if each.recognises(opening)), None)


def not_annotations(path: Path) -> InputError:
    return InputError(
        f"{path} is not a table of events in a format that is read ({', '.join(each.name for each in FORMATS)}). "
        "Give it a header with the columns file, start, end and label."
    )
