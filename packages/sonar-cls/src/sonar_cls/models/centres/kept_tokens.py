"""Each recording's tokens on disk, so that a new head runs no backbone.

A file is its rows of bytes, then JSON on the recording, then that JSON's length in four bytes.
"""

import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import audiofeat
import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import replacing

from sonar_cls.models.centres.blocks import BANDS
from sonar_cls.models.centres.head import ROWS_AT_ONCE
from sonar_cls.models.kept import Shelf, key_of, key_or_none
from sonar_cls.models.sounds import Sound
from sonar_cls.models.window_scores import Heard

logger = logging.getLogger(__name__)

FOLDER = "tokens"
FORMAT_VERSION = 1
# What is left free on the disk: this share of it, within these bytes.
_SPARE_SHARE, _SPARE_BYTES = 0.05, (2e8, 2e10)


@dataclass(frozen=True)
class TokenFile:
    path: Path
    count: int
    width: int
    heard: Heard

    def rows(self) -> Iterator[np.ndarray]:
        return (self.between(first, first + ROWS_AT_ONCE) for first in range(0, self.count, ROWS_AT_ONCE))

    def between(self, first: int, last: int) -> np.ndarray:
        size = (min(last, self.count) - first) * self.width
        return np.fromfile(self.path, np.uint8, size, offset=first * self.width).reshape(-1, self.width)


class KeptTokens:
    """Those of a tokeniser with that `identity`, for audio that is read in that `shape`, wherever they were kept.

    New ones go below `parent`, or with None nowhere. Each has `width` values, and they are `step` samples apart.
    """

    def __init__(
        self,
        parent: Path | None,
        identity: str,
        shape: audiofeat.FeatureSettings,
        precision: str,
        width: int,
        step: int,
    ) -> None:
        recipe = {"tokens": identity, "sample_rate": shape.sample_rate, "source_rate": shape.source_rate}
        recipe |= {"channel": shape.channel, "is_rounded": precision == "bf16"}
        self._shelf, self._bytes_per_second = Shelf(FOLDER, recipe, parent), (width + BANDS) / step * shape.sample_rate
        self._writes = parent is not None

    def plan(self, clips: Sequence[audiofeat.Clip], unsaid: float = 0) -> bool:
        """Whether these will all fit. It says what they take before any is written, unless that is under `unsaid`."""
        size = 0.0
        for clip in clips if self._writes else ():
            with suppress(audiofeat.AudioError):  # It is named where it is read for its sound.
                size += 0 if self.find(clip) else self._size(clip)
        if size or self._shelf.folder.exists():  # Its folder may have been moved since they were kept.
            self._shelf.announce()
        if not size:
            return True
        amount = f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
        folder, room = self._shelf.folder.parent, self._room()
        if size <= room:
            logger.log(
                logging.INFO if size >= unsaid else logging.DEBUG,
                "Keeping %s of tokens in %s, so that this audio need not be heard again.",
                amount,
                folder,
            )
        else:
            logger.warning(
                "The tokens would take %s in %s, where %s GB can be spared. Only those that fit are kept.",
                *(amount, folder, f"{max(room, 0) / 1e9:,.1f}"),
            )
        return size <= room

    def find(self, clip: audiofeat.Clip) -> TokenFile | None:
        """None if they are missing or damaged, and so are to be computed."""
        key = key_or_none(clip)
        for path in self._shelf.places(f"{key}.tokens") if key else ():
            with suppress(OSError, ValueError, KeyError, TypeError, AttributeError), path.open("rb") as file:
                file.seek(-4, os.SEEK_END)
                size = file.seek(-4 - (length := int.from_bytes(file.read(4), "little")), os.SEEK_END)
                about = json.loads(file.read(length))
                if about.pop("format_version") > FORMAT_VERSION:
                    break
                count, width = about.pop("count"), about.pop("width")
                about |= {"dead": np.reshape(about["dead"], (-1, 2)), "repairs": tuple(about["repairs"])}
                if size == count * width:
                    return TokenFile(path, count, width, Heard(**about))
        else:
            return None
        raise InputError(f"{path} was written by a newer version. Upgrade sonar-cls, or move that folder.")

    def keeping(self, sound: Sound, rows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The same rows, which are kept once they are all there, if the disk has room."""
        clip = sound.source
        if not (self._writes and isinstance(clip, audiofeat.Clip) and self._size(clip) <= self._room()):
            yield from rows
            return
        count = width = 0
        with replacing(self._shelf.folder / f"{key_of(clip)}.tokens") as temporary, temporary.open("wb") as file:
            for each in rows:
                file.write(each.tobytes())
                count, width = count + len(each), each.shape[1]
                yield each
            about = {"format_version": FORMAT_VERSION, "count": count, "width": width} | asdict(Heard.after(sound))
            text = json.dumps(about, default=np.ndarray.tolist).encode()
            file.write(text + len(text).to_bytes(4, "little"))

    def _size(self, clip: audiofeat.Clip) -> float:
        return ((clip.end or audiofeat.probe(clip.path).seconds) - clip.start) * self._bytes_per_second

    def _room(self) -> float:
        disk = shutil.disk_usage(next(folder for folder in self._shelf.folder.parents if folder.exists()))
        return disk.free - float(np.clip(_SPARE_SHARE * disk.total, *_SPARE_BYTES))
