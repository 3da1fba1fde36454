"""Loading a transformers model from a folder or the Hugging Face hub, with one line for whatever goes wrong."""

import errno
import json
import logging
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from huggingface_hub.errors import OfflineModeIsEnabled, StrictDataclassError
from safetensors import SafetensorError

from audiofeat.backbones.checkpoints import misfit
from audiofeat.errors import AudioError, first_line

logger = logging.getLogger(__name__)


class NoNetworkError(AudioError):
    """No other model on the hub could be had either."""


def _require_network(name: str) -> None:
    """With no network at all, a download would retry for half a minute. Any other failure is left to it."""
    try:
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, "config.json"))
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            is_unreachable = getattr(cause, "errno", None) in (errno.ECONNREFUSED, errno.ENETUNREACH)
            if is_unreachable or isinstance(cause, socket.gaierror | OfflineModeIsEnabled):
                raise NoNetworkError("it has not been downloaded, and the hub cannot be reached") from error
            cause = cause.__cause__ or cause.__context__


@contextmanager
def _quietly() -> Iterator[None]:
    """Without transformers' bars and reports, whose content is checked here, and without drawing random numbers."""
    output = transformers.utils.logging
    verbosity, had_bars = output.get_verbosity(), output.is_progress_bar_enabled()
    hub_had_bars = not huggingface_hub.utils.are_progress_bars_disabled()
    output.set_verbosity_error()
    output.disable_progress_bar()
    if hub_had_bars:  # A download is worth a bar.
        huggingface_hub.utils.enable_progress_bars()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        output.set_verbosity(verbosity)
        if had_bars:
            output.enable_progress_bar()


def _cause(error: Exception) -> str:
    source = error.__cause__ or error
    status = getattr(getattr(source, "response", None), "status_code", None)
    return f"the hub answered {status}" if status else first_line(error)


class Checkpoint:
    """A folder or a name on the hub. The network is used only for what has not been downloaded."""

    def __init__(self, source: str) -> None:
        folder = Path(source).expanduser()
        self._is_folder = folder.is_dir()
        self._source = str(folder) if self._is_folder else source
        if folder.is_file():
            raise AudioError("it is a file, not a checkpoint's folder")
        if not self._is_folder:
            try:
                huggingface_hub.utils.validate_repo_id(source)
            except ValueError as error:
                raise AudioError("there is no such folder") from error

    def json(self, filename: str) -> dict[str, Any] | None:
        """One of its files; None if it has none of that name."""
        known = None if self._is_folder else huggingface_hub.try_to_load_from_cache(self._source, filename)
        if not self._is_folder and known is None:
            _require_network(self._source)
        try:
            path = transformers.utils.cached_file(
                self._source, filename, local_files_only=known is not None, _raise_exceptions_for_missing_entries=False
            )
        except Exception as error:  # The hub's client passes on those of its HTTP library, which differs by version.
            raise AudioError(f"it is not a folder, and downloading it failed ({_cause(error)})") from error
        try:
            return None if path is None else dict(json.loads(Path(path).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise AudioError(f"{path} cannot be read as JSON ({first_line(error)})") from error

    def model(self, unused: tuple[str, ...]) -> Any:
        """The model without a task's head, in float32. Only weights whose names begin as in `unused` may be absent."""
        try:
            model, report = self._load()
        except AudioError:
            raise
        except OSError as error:
            raise AudioError(_cause(error).removeprefix("Error ")) from error
        except StrictDataclassError as error:
            raise AudioError(f"its config.json is not valid ({misfit(error)})") from error
        except Exception as error:  # A cut file fails in the zip reader, the unpickler or safetensors, in its own way.
            fault = "are cut short or damaged" if isinstance(error, SafetensorError | EOFError) else "cannot be loaded"
            raise AudioError(f"its weights {fault} ({first_line(error)})") from error
        faults = {
            "Missing": [name for name in report["missing_keys"] if not name.startswith(unused)],
            "Unexpected": [name for name in report["unexpected_keys"] if re.search(r"\blayers?\.\d", name)],
            "Of another shape": [name for name, *_ in report["mismatched_keys"]],
        }
        for fault, names in faults.items():
            if names:
                raise AudioError(f"its weights do not fit its config.json ({fault}: {min(names)})")
        return model

    def _load(self) -> tuple[Any, dict[str, Any]]:
        def load(source: str, **how: Any) -> Any:
            with _quietly():
                return transformers.AutoModel.from_pretrained(
                    source, dtype=torch.float32, output_loading_info=True, ignore_mismatched_sizes=True, **how
                )

        if self._is_folder:
            return load(self._source)
        try:
            # By its folder, since by name transformers asks the hub for an adapter even with local_files_only.
            return load(str(Path(str(huggingface_hub.try_to_load_from_cache(self._source, "config.json"))).parent))
        except (OSError, SafetensorError) as error:
            _require_network(self._source)
            if is_damaged := isinstance(error, SafetensorError):
                logger.warning("The download of %s is cut short or damaged. Downloading it again.", self._source)
            return load(self._source, force_download=is_damaged)
