"""`open`: from a folder of recordings to a server on this machine."""

import os
import secrets
import socket
import threading
import webbrowser
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any, Self

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import claim

from sonar_cls.data.annotations import database
from sonar_cls.data.annotations.synthetic_calls import MARKER, simulate_calls
from sonar_cls.workbench.catalogue import catalogue_of
from sonar_cls.workbench.project import MARKS, Options, Project

if TYPE_CHECKING:
    from sonar_cls.workbench.bench import Bench

_USUAL_PORT = 8610
_SIMULATED = "simulated-project"


class Workbench:
    """A workbench that is being served. `close` ends it, and so does leaving a `with` block.

    Attributes:
        url: Its address, with the token that lets one in.
        project: The folder that holds the marks and the models.
        recordings: How many recordings it lists.
        unreadable: How many of those cannot be read.
        is_synthetic: Whether they are simulated.
    """

    def __init__(self, _bench: "Bench", _listener: socket.socket, _held: ExitStack) -> None:
        import uvicorn

        from sonar_cls.workbench.server import application

        token = secrets.token_urlsafe(24)
        self.url: str = f"http://127.0.0.1:{_listener.getsockname()[1]}/?token={token}"
        self.project: Path = _bench.project.folder
        self.recordings: int = len(_bench.recordings)
        self.unreadable: int = sum(bool(each.error) for each in _bench.recordings.values())
        self.is_synthetic: bool = (_bench.project.root / MARKER).is_file()
        quiet: dict[str, Any] = {
            "log_config": None,
            "access_log": False,
            "proxy_headers": False,
            "server_header": False,
        }
        config = uvicorn.Config(
            application(_bench, token), lifespan="off", ws="none", timeout_graceful_shutdown=3, **quiet
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([_listener],), daemon=True)
        self._thread.start()
        _held.callback(_bench.work.stop)
        self._held = _held.pop_all()

    def show(self) -> bool:
        """Open it in the user's browser, and say whether there is one."""
        # Other users can read a command's arguments, so the browser gets the token from a file that they cannot.
        with suppress(OSError, webbrowser.Error):
            with NamedTemporaryFile("w", dir=self.project, prefix="open-", suffix=".html", delete=False) as file:
                self._held.callback(Path(file.name).unlink, missing_ok=True)
                file.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={self.url}">')
            return webbrowser.open(Path(file.name).as_uri())
        return False

    def wait(self) -> None:
        """Serve until the program is interrupted."""
        while self._thread.is_alive():
            self._thread.join(0.5)  # Windows cannot interrupt a longer wait.

    def close(self) -> None:
        """Stop serving, and stop any work. Every mark that was shown as saved is on the disk already."""
        self._server.should_exit = True
        self._thread.join()
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_workbench(
    recordings: str | Path | None = None,
    out: str | Path | None = None,
    *,
    port: int | None = None,
    channel: int | None = None,
    time_pattern: str | None = None,
    group_by: str | None = None,
    label_column: str | None = None,
    backbone: str | None = None,
    progress: bool = False,
) -> Workbench:
    """Look through recordings in a browser, mark a few calls, train a detector, and count.

    Args:
        recordings: A folder of recordings, which is only read; or a project, to go on with it. By default a simulated
            survey.
        out: The project's folder, for marks and models. By default NAME-project, after the recordings' folder.
        port: The port to listen on, at 127.0.0.1. By default 8610, or any other if that is taken.
        channel: The channel to use, from 0. By default channels are averaged.
        time_pattern: How the files' names give their time, in strftime's codes. By default as recorders write it.
        group_by: A regular expression. Its match in a file's name is the file's recorder.
        label_column: In tables among the recordings, the column that holds the classes, where several could.
        backbone: A hub name or a folder, as for training. By default the first two blocks of Whisper-tiny.
        progress: Show a progress bar while many recordings are listed.
    """
    from sonar_cls.workbench.bench import Bench

    if channel is not None and channel < 0:
        raise InputError(f"`channel` counts from 0, and cannot be {channel}.")
    options = Options(
        channel, time_pattern, group_by, label_column, backbone and audiofeat.absolute_backbones(backbone)
    )
    with ExitStack() as held:
        listener = held.enter_context(_listening(port))
        source, folder = _places(recordings, out)
        try:
            held.enter_context(claim(folder / MARKS, overwrite=True))
        except InputError as error:
            if "another job" not in str(error):
                raise
            raise InputError(f"{folder} is open in another workbench. Use that one's address, or stop it.") from None
        project = Project.opened(folder, source, options)
        bench = Bench(project, catalogue_of(project, progress))
        project.settle()
        return Workbench(bench, listener, held)


def _places(recordings: str | Path | None, out: str | Path | None) -> tuple[Path, Path]:
    """Of the recordings and of the project."""
    folder = None if out is None else Path(out).expanduser().resolve()
    if recordings is None and not (folder and (folder / MARKS).exists()):
        folder = folder or Path(_SIMULATED).resolve()
        return simulate_calls(folder / "recordings", seconds=600, loudness=1.5, has_tables=False), folder
    source = Path(recordings or folder or "").expanduser().resolve()
    if not source.exists():
        raise InputError(f"{recordings} does not exist. Give a folder of recordings.")
    project = source.parent if source.name == MARKS else source
    if database.is_database(project / MARKS) and folder in (None, project):
        with database.connected(project / MARKS) as connection:
            last = database.folder_of(project / MARKS, about := database.about_of(connection))
        if "folder" in about and not last.is_dir():
            raise InputError(
                f"{project} is about the recordings in {last}, which is gone. Connect its disk; or give the folder "
                "where they are now, and this project as `out`."
            )
        return last if "folder" in about else project, project
    if not (audiofeat.find_audio(source) if source.is_dir() else audiofeat.is_audio(source)):
        raise InputError(f"{recordings} holds no audio. Give a folder of recordings.")
    return source, folder or Path(f"{source.name if source.is_dir() else source.stem}-project").resolve()


def _listening(port: int | None) -> socket.socket:
    if port is not None and not 0 <= port < 2**16:
        raise InputError(f"`port` must be from 0 to 65535, not {port}.")
    try:
        listener = socket.create_server(("127.0.0.1", _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise InputError(
            f"port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another `port`."
        ) from error
    # Connections inherit it. Without it, each answer waits 40 ms between its header and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
