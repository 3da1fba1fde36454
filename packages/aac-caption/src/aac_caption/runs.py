"""Where a captioning run lives, and what it records of how it was asked for. Imports nothing heavy."""

import logging
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from audiofeat import absolute_backbones, is_audio
from petl_methods import InputError
from petl_methods.experiment.files import RunFolder, is_first_process, write_json
from petl_methods.experiment.settings import build_settings, flatten
from petl_methods.experiment.study import folder_name

from aac_caption.corpora import audio_files
from aac_caption.metrics.scoring import unavailable_metrics
from aac_caption.migrations import upgraded_config
from aac_caption.settings import FitSettings

logger = logging.getLogger(__name__)
SettingsT = TypeVar("SettingsT", bound=FitSettings)
TEST_CAPTIONS = "test_captions.csv"
TUNINGS = "tunings"
DEFAULT_CAPTIONER = "MU-NLPC/whisper-tiny-audio-captioning"
# Stands for the default captioner where a run must be named.
PRETRAINED = "pretrained"
_MODEL_SUFFIXES = (".safetensors", ".bin", ".json", ".txt", ".md")
# A folder that happens to have one of these names must not change what the word means.
_WORDS = ("animals", "vehicles", "passt", "passt-30s", "precomputed")
PAGE = "listen.html"
_TRAINING_CLIPS = "training_clips.json"
_TRAINING_CLIPS_VERSION = 1


def run_folder(path: str | Path) -> RunFolder:
    return RunFolder(Path(path).expanduser(), "aac-caption")


@dataclass(frozen=True)
class Pretrained(RunFolder):
    """A Whisper captioner's folder or hub name, where a finished run could stand. It has no record of its training."""

    @property
    def name(self) -> str:
        return str(self.path) if self.path.is_dir() else self.path.as_posix()

    @property
    def is_finished(self) -> bool:
        return True

    def config(self) -> dict[str, Any]:
        return {}

    def metrics(self) -> dict[str, Any]:
        return {}

    def read_json(self, name: str) -> dict[str, Any]:
        return {}

    def files(self) -> list[Path]:
        return sorted(file for file in self.path.glob("*") if file.suffix in _MODEL_SUFFIXES)

    def identity(self) -> str:
        return super().identity() if any(self.path.glob("*.safetensors")) else self.name


def name_of(model: RunFolder) -> str:
    """What `opened` takes to give it again."""
    return model.name if isinstance(model, Pretrained) else str(model.path)


def is_hub_name(name: str | Path) -> bool:
    """Whether this is OWNER/MODEL, and no path on this machine, nor one with a slip in it."""
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", name)) or Path(name).exists():
        return False
    return not (name.startswith("runs/") or is_audio(name)) and ("whisper" in name or not Path(name).parent.exists())


def is_model(name: str | Path) -> bool:
    """Whether this names a run or a pretrained captioner."""
    folder = run_folder(name)
    config = folder.path / "config.json"  # A recorder may leave a file of this name too.
    has_model = config.is_file() and b'"model_type"' in config.read_bytes()
    return folder.is_started or has_model or name == PRETRAINED or is_hub_name(name)


def opened(run: str | Path, tuning: str | Path | None = None) -> RunFolder:
    """A finished run or a pretrained captioner or, with `tuning`, its tuning of that name or any adapted run."""
    folder = run_folder(run)
    if not folder.is_started and is_model(run):
        folder = Pretrained(Path(DEFAULT_CAPTIONER) if run == PRETRAINED else folder.path, folder.kind)
    folder.metrics()
    if tuning is None:
        return folder
    for path in (folder.path / TUNINGS / tuning, folder.path / TUNINGS / folder_name(str(tuning)), tuning):
        if run_folder(path).is_started:
            return run_folder(path)
    names = ", ".join(sorted(record.parent.name for record in (folder.path / TUNINGS).glob("*/run.json")))
    raise InputError(f'{run} has no tuning "{tuning}". It has: {names or "none; make one with adapt"}.')


def base_of(run: RunFolder) -> RunFolder | None:
    """The model whose weights lie under those of `run`, if that is a tuning."""
    card = run.read_json("model.json")
    if "base" not in card:
        return Pretrained(Path(card["hub_base"]), run.kind) if "hub_base" in card else None
    base = (run.path.resolve() / card["base"]).resolve()
    if not is_model(base) or base == run.path.resolve():
        raise InputError(f"{run.path} is a tuning of the run {base}, which is not there. Move both together.")
    return opened(base)


def reads_embeddings(run: RunFolder) -> bool:
    """Whether a finished run was trained on precomputed embeddings. A damaged one is for loading to describe."""
    return bool(flatten(run.read_json("model.json")).get("encoder.folder"))


def is_corpus_of(run: RunFolder, data: str | Path) -> bool:
    return bool(run.config().get("data") == str(Path(data).expanduser().resolve()))


def audio_folder_of(run: RunFolder, data: str | Path) -> str | None:
    """The audio folder that `run` was given, if `data` is its corpus or has no audio beside it."""
    folder = run.config().get("audio")
    return folder if folder and Path(folder).is_dir() and (is_corpus_of(run, data) or not audio_files(data)) else None


def training_digests(run: RunFolder) -> set[str] | None:
    """Those of the clips that the run has trained on, if it has kept them."""
    if not (run.path / _TRAINING_CLIPS).is_file():
        return None
    record = run.read_json(_TRAINING_CLIPS)
    if record.get("format_version") != _TRAINING_CLIPS_VERSION or "digests" not in record:
        raise InputError(f"{run.path / _TRAINING_CLIPS} is damaged, or of a newer version. Copy it again, or upgrade.")
    return set(record["digests"])


def write_training_digests(run: RunFolder, digests: set[str]) -> None:
    write_json(run.path / _TRAINING_CLIPS, {"format_version": _TRAINING_CLIPS_VERSION, "digests": sorted(digests)})


def absolute(name: str | Path) -> str:
    """A file or folder as it is found from anywhere. Any other name, such as a hub model's, stays as it is."""
    path = Path(name).expanduser()
    is_word = str(name).lower() in _WORDS
    return str(path.resolve()) if not is_word and len(path.name) < 256 and path.exists() else str(name)


def absolute_encoder(name: str | Path) -> str:
    """`absolute` of each of the backbones that are joined in an encoder's name."""
    is_single = absolute(name) != str(name) or str(name).lower() in _WORDS
    return absolute(name) if is_single else absolute_backbones(str(name))


def as_config(settings: FitSettings, **paths: str | Path) -> dict[str, Any]:
    """What `--config` reads, given the command's positional `paths`."""
    places = {name: str(Path(path).expanduser().resolve()) for name, path in paths.items()}
    if "run" in paths and is_hub_name(paths["run"]):
        places["run"] = str(paths["run"])
    return places | _anchored(asdict(settings))


@dataclass(frozen=True)
class Request(Generic[SettingsT]):
    """A run that has been asked for. `asked` is what its folder records: the settings as given, and the `paths`."""

    folder: RunFolder
    settings: SettingsT
    asked: dict[str, Any]
    paths: dict[str, str | Path]
    overwrite: bool
    progress: bool

    @classmethod
    def checked(
        cls, out: str | Path, settings: SettingsT, paths: dict[str, str | Path], overwrite: bool, progress: bool
    ) -> "Request[SettingsT]":
        """Refuses, before any slow work, a folder that cannot be used. An unfinished run keeps its own settings."""
        folder, asked = run_folder(out), as_config(settings, **paths)
        for name, reason in unavailable_metrics(settings.metrics).items():
            logger.warning("%s will be left out of the scores. %s", name, reason)
        folder.check_free(asked, overwrite)
        if folder.resume_file.exists() and not overwrite:
            own = {key: value for key, value in upgraded_config(folder.config()).items() if key not in paths}
            settings = replace(build_settings(type(settings), own), hardware=settings.hardware)
        return cls(folder, settings, asked, paths, overwrite, progress and is_first_process(settings.hardware))


def _anchored(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _PATH_SETTINGS.get(key, lambda same: same)(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [absolute(item) for item in value]
    return value and absolute(value)


_PATH_SETTINGS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("audio", "domain", "mix", "vocabulary", "embeddings", "encoder", "folder"), _anchored),
    "name": absolute_encoder,
}
