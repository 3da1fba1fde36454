"""libsndfile, and FFmpeg for what it cannot read, behind one interface."""

import io
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import soundfile
from numpy.typing import NDArray

from audiofeat.audio.containers.layout import CUT_SHORT, FILLED, LOST, Part
from audiofeat.errors import AudioError

if TYPE_CHECKING:
    import av

# (frames, channels)
Block = NDArray[np.float32]

UNKNOWN_LENGTH = 2**63 - 1
# Only containers that hold their own sound: a playlist would have FFmpeg open other files and addresses.
_FFMPEG_FORMATS = "mov,matroska,caf,aac,asf,amr,wv,ape,avi,ogg,flac,wav,w64,aiff,au,mpegts,ac3,tta"
# An MP3's bit rate can vary twentyfold, so a guess from this many times its size is never too low.
_ENDLESS_FACTOR = 32
_AAC_PADDING = 2048
# These give each packet its time. A smaller jump than so many seconds is a clock's jitter.
_TIMED_CONTAINERS = ("mov", "matroska", "asf", "caf", "wv", "ape")
_SHORTEST_JUMP, _LONGEST_JUMP = 0.1, 86400


class Decoder(Protocol):
    """`frames` is what the header says. `lead_in` frames after a seek are wrong; if None, they may all be."""

    sample_rate: int
    channels: int
    frames: int
    lead_in: int | None
    holds_integers: bool

    def read(self, frames: int) -> Block: ...
    def seek(self, frame: int) -> None: ...
    def close(self) -> None: ...


def open_decoder(path: str, part: Part) -> Decoder:
    if part.needs_ffmpeg:
        return FFmpeg(path, part)
    try:
        return Libsndfile(path, part)
    except soundfile.LibsndfileError as error:
        try:
            return FFmpeg(path, part)
        except _UnknownFormatError:
            raise AudioError(
                f"{path}: damaged, or not WAV, FLAC, Ogg, MP3, AIFF, MP4 or another known format ({_cause(error)})"
            ) from error


def _cause(error: soundfile.LibsndfileError) -> str:
    return error.error_string.removeprefix("Error : ").rstrip(".")


class _UnknownFormatError(AudioError):
    pass


class _PartFile:
    """A part, as a file of its own."""

    def __init__(self, path: str, part: Part) -> None:
        self._file = io.FileIO(path)
        self._part = part
        self._size = len(part.header) + (part.stop or os.fstat(self._file.fileno()).st_size) - part.start
        self._position = 0
        self._failure: BaseException | None = None

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        end = self._size * (_ENDLESS_FACTOR if self._part.endless else 1)
        self._position = max(0, offset + (0, self._position, end)[whence])
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, count: int) -> bytes:
        header = self._part.header
        if self._part.endless and self._position > self._size:
            # The decoder looks for a tag at the end that it was told of.
            return bytes(count)
        count = max(0, min(count, self._size - self._position))
        content = header[self._position : self._position + count]
        try:
            self._file.seek(self._part.start + max(0, self._position - len(header)))
            content += self._file.read(count - len(content))
        except BaseException as error:
            # C calls this, and would take an exception for the end of the file.
            self._failure = error
        self._position += len(content)
        return content

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def close(self) -> None:
        self._file.close()


class _SequentialFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after every read, which restarts the MP3 decoder and garbles the next block.
        return False


class Libsndfile:
    def __init__(self, path: str, part: Part) -> None:
        self._path = path
        self._source = None if part.stop is None else _PartFile(path, part)
        try:
            self._file = _SequentialFile(self._source or native_name(path))
        except BaseException:
            if self._source:
                self._source.close()
            raise
        self.sample_rate, self.channels, self.frames = self._file.samplerate, self._file.channels, self._file.frames
        subtype = self._file.subtype
        if subtype.startswith("MPEG") and self._file.format != "MP3":
            self.frames = UNKNOWN_LENGTH  # inside a WAV file, libsndfile only guesses
        self.holds_integers = subtype.startswith("PCM")
        self.lead_in: int | None = 0
        if subtype in ("VORBIS", "OPUS"):
            self.lead_in = max(self.sample_rate, 2**14)
        elif subtype.startswith(("MPEG", "GSM", "G72", "NMS", "DWVW", "DPCM", "VOX")):
            self.lead_in = None

    def read(self, frames: int) -> Block:
        try:
            return self._file.read(frames, "float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise AudioError(f"{self._path}: damaged ({_cause(error)})") from error
        finally:
            if self._source:
                self._source.raise_failure()

    def seek(self, frame: int) -> None:
        try:
            self._file.seek(frame)
        except soundfile.LibsndfileError as error:
            raise AudioError(f"{self._path}: damaged ({_cause(error)})") from error

    def close(self) -> None:
        self._file.close()
        if self._source:
            self._source.close()


def native_name(path: str) -> str | bytes:
    """As bytes, a name that is not valid UTF-8 opens too."""
    return os.fsencode(path) if os.name == "posix" else path


class FFmpeg:
    """The first sound track. Once it has been read to its end, `notes` says what was amiss."""

    frames = UNKNOWN_LENGTH
    holds_integers = False
    lead_in: int | None = None

    def __init__(self, path: str, part: Part) -> None:
        import av

        self._path = path
        self._source = _PartFile(path, part)
        self._is_stretch = bool(part.header)
        self.notes: list[str] = []
        try:
            source: Any = self._source
            options = {"format_whitelist": _FFMPEG_FORMATS}
            # PyAV 18 refuses tags that are not UTF-8 unless it is told otherwise. 19 has dropped the argument.
            lenient: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
            self._container = av.open(source, "r", container_options=options, **lenient)
        except (av.FFmpegError, ValueError) as error:
            self._source.close()
            self._source.raise_failure()
            raise _UnknownFormatError(f"{path}: damaged or never closed, no samples could be decoded") from error
        try:
            if not self._container.streams.audio:
                raise AudioError(f"{path}: it has no sound track")
            self._blocks = self._decode(self._container.streams.audio[0])
            if (first := next(self._blocks, None)) is None:
                raise _UnknownFormatError(f"{path}: damaged, no samples could be decoded")
        except BaseException:
            self.close()
            raise
        self._held = first

    def _decode(self, stream: "av.AudioStream") -> Iterator[Block]:
        import av

        own = stream.duration * stream.time_base if stream.duration and stream.time_base else None
        stated = float(own or (self._container.duration or 0) / av.time_base)
        container = self._container.format.name.partition(",")[0]
        # Other containers' lengths are guesses, or those of a longer video track.
        exact = container in ("mov", "caf", "wv", "ape") or (container, len(self._container.streams)) == ("matroska", 1)
        if container == "ogg" and not self._is_stretch:
            # Only a damaged Ogg file comes here whole, and FFmpeg would trim it to the length that it gives.
            stream.codec_context.options = {"flags2": "+skip_manual"}
        done, has_failed, due, place = 0, False, None, None
        try:
            for packet in self._container.demux(stream):
                # A bare stream's damage is skipped without a word.
                has_failed |= container == "aac" and None not in (place, packet.pos) and packet.pos != place
                place = packet.pos and packet.pos + packet.size
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    has_failed = True
                    continue
                for frame in frames:
                    block = _samples_of(frame)
                    if not done:
                        self.sample_rate, self.channels = frame.sample_rate, block.shape[1]
                    elif (frame.sample_rate, block.shape[1]) != (self.sample_rate, self.channels):
                        raise changes_format(self._path, done / self.sample_rate)
                    if container in _TIMED_CONTAINERS and frame.time is not None:
                        jump = frame.time - (due if due is not None else 0.0 if has_failed else frame.time)
                        if (has_failed or jump > _SHORTEST_JUMP) and jump > 0:
                            is_known = done / self.sample_rate + jump < (stated or _LONGEST_JUMP)
                            self.notes.append(FILLED if is_known else LOST)
                            for lacking in range(round(jump * self.sample_rate) * is_known, 0, -len(block)):
                                done += min(lacking, len(block))
                                yield np.zeros_like(block[:lacking])
                        due = frame.time + len(block) / self.sample_rate
                    elif has_failed:
                        self.notes.append(LOST)
                    has_failed = False
                    # MP4 states the true length, and AAC pads its last frame.
                    left = round(stated * self.sample_rate) - done
                    if container == "mov" and 0 < left < len(block) <= _AAC_PADDING:
                        block = block[:left]
                    done += len(block)
                    yield block
        except av.FFmpegError:
            has_failed = True
        self._source.raise_failure()
        if has_failed or (done and exact and done / self.sample_rate < stated - 0.1 - _AAC_PADDING / self.sample_rate):
            self.notes.append(CUT_SHORT)

    def read(self, frames: int) -> Block:
        blocks, count = [self._held], len(self._held)
        while count < frames and (block := next(self._blocks, None)) is not None:
            blocks.append(block)
            count += len(block)
        joined = np.concatenate(blocks)
        self._held = joined[frames:]
        return joined[:frames]

    def seek(self, frame: int) -> None:
        raise io.UnsupportedOperation("FFmpeg's seeks are not exact to the sample")

    def close(self) -> None:
        self._container.close()
        self._source.close()


def _samples_of(frame: "av.AudioFrame") -> Block:
    values = frame.to_ndarray()
    block = values.T if frame.format.is_planar else values.reshape(frame.samples, -1)
    if block.dtype.kind == "f":
        return block.astype(np.float32, order="C")
    full_scale = 2.0 ** (8 * block.itemsize - 1)
    return ((block - (full_scale if block.dtype.kind == "u" else 0.0)) / full_scale).astype(np.float32, order="C")


def changes_format(path: str, seconds: float) -> AudioError:
    return AudioError(
        f"{path}: recordings of different sample rates or channel counts are joined at {seconds:.1f} s. "
        "Split the file there."
    )
