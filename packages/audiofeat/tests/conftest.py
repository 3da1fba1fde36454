import contextlib
import errno
import functools
import http.server
import io
import os
import threading

import numpy as np
import pytest
import soundfile
from audiofeat.testing import write_tiny_backbone, write_tiny_passt
from hypothesis import settings

# librosa compiles much that the tests never call, on its first import in an environment. This halves the wait.
os.environ.setdefault("NUMBA_OPT", "0")

settings.register_profile("audiofeat", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("audiofeat")


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("AUDIOFEAT_CACHE", str(folder))
    return folder


@pytest.fixture
def record(tmp_path):
    """Writes samples, or that many seconds of noise, to a new file."""
    random = np.random.default_rng(0)

    def write(name, samples, rate=16000, subtype=None):
        if np.isscalar(samples):
            samples = 0.1 * random.standard_normal(round(samples * rate))
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, rate, subtype or ("FLOAT" if path.suffix.lower() == ".wav" else None))
        return path

    return write


@pytest.fixture(scope="session")
def tiny_ast(tmp_path_factory):
    return write_tiny_backbone(tmp_path_factory.mktemp("ast"))


@pytest.fixture(scope="session")
def tiny_passt(tmp_path_factory):
    return write_tiny_passt(tmp_path_factory.mktemp("passt") / "tiny.pt")


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    """A web server of our own on this machine: `.folder` is what it serves at `.url`, and `.requests` what it saw."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *args):
            requests.append(self.path)

    folder = tmp_path_factory.mktemp("served")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        server.folder, server.url, server.requests = folder, f"http://127.0.0.1:{server.server_port}", requests
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def read_only(monkeypatch):
    """Within `with read_only(folder)`, every change below it fails. Permissions would not stop root."""

    @contextlib.contextmanager
    def mounted(folder):
        def refusing(real, changes=lambda *args, **options: True):
            def call(path, *args, **options):
                if str(path).startswith(str(folder)) and changes(*args, **options):
                    raise OSError(errno.EROFS, os.strerror(errno.EROFS))
                return real(path, *args, **options)

            return call

        with monkeypatch.context() as patch:
            for name in ("mkdir", "utime", "link", "unlink", "truncate"):
                patch.setattr(os, name, refusing(getattr(os, name)))
            writing = os.O_WRONLY | os.O_RDWR | os.O_CREAT
            patch.setattr(os, "open", refusing(os.open, lambda flags, *_, **__: flags & writing))
            patch.setattr(io, "open", refusing(io.open, lambda mode="r", *_, **__: set(mode) & set("wax+")))
            yield

    return mounted
