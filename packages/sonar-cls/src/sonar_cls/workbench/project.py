"""A project's folder: where each thing in it lies, and the options that it was opened with."""

import json
import os
import uuid
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.annotations import database

MARKS = f"marks{database.SUFFIX}"


@dataclass(frozen=True)
class Options:
    """As `open_workbench` describes them. A project remembers them."""

    channel: int | None = None
    time_pattern: str | None = None
    group_by: str | None = None
    label_column: str | None = None
    backbone: str | None = None


@dataclass(frozen=True)
class Project:
    """`recordings` is a folder of them, or one."""

    folder: Path
    recordings: Path
    options: Options

    @classmethod
    def opened(cls, folder: Path, recordings: Path, asked: Options) -> "Project":
        """It is made if it is new."""
        if not (folder / MARKS).exists():
            database.create(folder / MARKS, {"id": uuid.uuid4().hex}, {})
        elif not database.is_database(folder / MARKS):
            raise InputError(
                f"{folder / MARKS} is damaged, or is not a workbench's. Restore it, or choose another `out`."
            )
        project = cls(folder, recordings, asked)
        given = {name: value for name, value in asdict(asked).items() if value is not None}
        return replace(project, options=Options(**json.loads(project.about().get("options", "{}")) | given))

    @property
    def root(self) -> Path:
        """The folder that the recordings' names start from."""
        return self.recordings if self.recordings.is_dir() else self.recordings.parent

    @property
    def marks(self) -> Path:
        return self.folder / MARKS

    @property
    def surveys(self) -> Path:
        """It also holds the recordings' tokens and scores."""
        return self.folder / "surveys"

    def run(self, model: int) -> Path:
        return self.folder / "models" / str(model)

    def lessons(self, model: int) -> Path:
        """Hidden, or a command that is given the project's folder would take these copies for more verdicts."""
        return self.folder / ".lessons" / f"{model}{database.SUFFIX}"

    def events(self, model: int) -> Path:
        return self.surveys / f"model-{model}.csv"

    def finds(self, model: int) -> Path:
        """It is written last, and marks the model as finished."""
        return self.surveys / f"model-{model}.npz"

    def download(self, name: str) -> Path:
        return self.folder / ".downloads" / name

    def models(self) -> list[int]:
        numbers = (path.stem.removeprefix("model-") for path in self.surveys.glob("model-*.npz"))
        return sorted(int(number) for number in numbers if number.isdecimal())

    def about(self) -> dict[str, str]:
        with database.connected(self.marks) as connection:
            return database.about_of(connection)

    def remember(self, **facts: str) -> None:
        """What is already so is not written again, so that a project on a full disk still opens."""
        with database.connected(self.marks) as connection:
            known = database.about_of(connection)
            new = [(name, database.as_cell(value)) for name, value in facts.items() if known.get(name) != value]
            connection.executemany("INSERT OR REPLACE INTO about VALUES (?, ?)", new)

    def settle(self) -> None:
        """Records where the recordings now are, and the options, once both are known to be good."""
        is_near = self.root.drive == self.folder.drive
        relative = os.path.relpath(self.root, self.folder) if is_near else str(self.root)
        self.remember(folder=str(self.root), relative_folder=relative, options=json.dumps(asdict(self.options)))
