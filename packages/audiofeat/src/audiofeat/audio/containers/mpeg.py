"""MP3. It has no length but for an optional Xing frame, so its frames are counted."""

import functools
import os
import re
from dataclasses import dataclass, replace
from itertools import pairwise

import soundfile

from audiofeat.audio.containers.layout import CUT_SHORT, FILLED, LOST, UNDERSTATED, Bytes, Layout, Part, repaired

_NO_LENGTH = "It does not give its length (it has no Xing frame), so its frames were counted."
# By MPEG-1 or not, then by layer.
_KILOBITS = {
    (True, 1): (32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 1): (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    (False, 2): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    (False, 3): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
# Not FF FF, which fills erased flash memory.
_SYNC = re.compile(rb"\xff[\xe2-\xfe]")
_XING = (b"Xing", b"Info")
# So many frames in a row do not turn up by chance in a tag or in damage.
_CONVINCING_FRAMES = 4
_LEADING_BYTES = 2**16
_STEP_BYTES = 2**12
# In bytes: frames of one bit rate differ by a byte of padding.
_PADDING_SLACK = 2


@dataclass(frozen=True)
class _Kind:
    """What all the frames of one recording share. `xing` is where in a frame that tag would be."""

    rate: int
    samples: int
    xing: int


@dataclass(frozen=True)
class _Run:
    """Frames that follow one another with nothing between."""

    kind: _Kind
    start: int
    last: int
    stop: int
    count: int


def layout(data: Bytes) -> Layout | None:
    start = data.after_id3(0)
    named = os.fsdecode(data.name).lower().endswith(".mp3")
    run = _next_run(data, start, start + (_LEADING_BYTES if start or named else 1))
    if run is None:
        return Layout((Part(doubtful=True),)) if named else None
    runs = [run]
    # From inside the last frame, since a recording may be joined on to a frame that was cut.
    while run := _next_run(data, run.last + 1, data.size):
        runs.append(run)
    recordings = [[runs[0]]]
    for before, run in pairwise(runs):
        if _is_new_recording(data, before, run):
            recordings.append([])
        recordings[-1].append(run)
    parts, notes, limits = [], [], iter([*(run.start for run in runs[1:]), data.size])
    for recording in recordings:
        lengths = [0, *_lengths_across_gaps(data, recording)]
        for run, length in zip(recording, lengths, strict=True):
            part, note = _part(data, run, next(limits), alone=len(runs) == 1 and run.start == start)
            # A Xing frame alone holds no sound.
            if run.count - (part.stop == run.last) > _has_xing(data, run):
                parts.append(replace(part, span=(length or 0) * run.kind.samples))
            notes += [LOST if None in lengths else FILLED] if run is not recording[-1] else [note] if note else []
    return repaired(parts, notes, len(recordings))


def _lengths_across_gaps(data: Bytes, runs: list[_Run]) -> list[int | None]:
    """For each run but the first, the frames from the end of the one before to its own end, if they can be known."""
    # A last frame that reaches into the next run is not read.
    held = [run.count - (run.stop > after.start) for run, after in pairwise(runs)] + [runs[-1].count]
    tag = data.at(runs[0].start + runs[0].kind.xing, 12)
    if len(runs) == 2 and tag[:4] in _XING and tag[7] & 1 and data.at(runs[1].stop, 1) != b"\xff":
        rest = int.from_bytes(tag[8:]) + 1 - held[0]
        if held[1] <= rest <= data.size:
            return [rest]
    # At one bit rate, damage that left the file its size has left the frames after it in their places.
    size = sum(run.stop - run.start for run in runs) / sum(run.count for run in runs)
    is_constant = all(abs(run.stop - run.start - run.count * size) < _PADDING_SLACK for run in runs)
    is_constant &= len({data.at(place + 2, 1)[0] >> 4 for run in runs for place in (run.start, run.last)}) == 1
    lengths: list[int | None] = []
    for index, (before, run) in enumerate(pairwise(runs)):
        frames = round((run.start - before.stop) / size)
        is_in_place = is_constant and abs(run.start - before.stop - frames * size) < _PADDING_SLACK
        lengths.append(frames + before.count - held[index] + held[index + 1] if is_in_place else None)
    return lengths


def _is_new_recording(data: Bytes, before: _Run, run: _Run) -> bool:
    tagged = data.at(before.stop, 3) in (b"ID3", b"TAG", b"APE")
    return tagged or run.kind != before.kind or _has_xing(data, run)


def _has_xing(data: Bytes, run: _Run) -> bool:
    return data.at(run.start + run.kind.xing, 4) in _XING


def _part(data: Bytes, run: _Run, limit: int, alone: bool) -> tuple[Part, str | None]:
    stop, count = (run.stop, run.count) if run.stop <= limit else (run.last, run.count - 1)
    first = data.at(run.start, _frame_at(data, run.start)[1])
    tag = first[run.kind.xing :]
    cut = stop < limit and data.at(stop, 1) == b"\xff"
    if tag[:4] not in _XING or len(tag) < 16 or not tag[7] & 1:
        frames = (count - (tag[:4] in _XING)) * run.kind.samples
        if not alone:
            return Part(run.start, stop, doubtful=True, endless=True), CUT_SHORT if cut else None
        # libsndfile guesses from the first frame's bit rate, and never reads past its guess.
        with soundfile.SoundFile(data.name) as file:
            guessed_enough = file.frames >= frames
        if guessed_enough:
            return Part(frames=frames), CUT_SHORT if cut else None
        return Part(run.start, stop, frames=frames, endless=True), CUT_SHORT if cut else _NO_LENGTH
    stated, held = int.from_bytes(tag[8:12]), count - 1
    if stated == held:
        return Part() if alone else Part(run.start, stop), None
    # Some encoders count the Xing frame itself.
    if stated == count and tag[7] & 2 and int.from_bytes(tag[12:16]) == stop - run.start:
        return Part(run.start, stop, doubtful=True), None
    # The decoder trims the encoder's padding from the stated end, and a file that was cut has lost that end.
    fields = (held if stated < held else held + 4).to_bytes(4)
    fields += (min(stop - run.start, 2**32 - 1)).to_bytes(4) if tag[7] & 2 else b""
    header = first[: run.kind.xing + 8] + fields + tag[8 + len(fields) :]
    return Part(run.start + len(first), stop, header, doubtful=True), UNDERSTATED if stated < held else CUT_SHORT


def _next_run(data: Bytes, position: int, limit: int) -> _Run | None:
    for offset in range(position, min(limit, data.size), _STEP_BYTES):
        for match in _SYNC.finditer(data.at(offset, min(_STEP_BYTES, limit - offset) + 1)):
            run = _run_at(data, offset + match.start())
            if run and run.count and (run.count >= _CONVINCING_FRAMES or _has_xing(data, run)):
                return run
    return None


def _run_at(data: Bytes, start: int) -> _Run | None:
    kind, size = _frame_at(data, start)
    if kind is None:
        return None
    last, position, count = start, start, 0
    while position + size <= data.size:
        last, position, count = position, position + size, count + 1
        frame = data.at(position, 40)
        following, size = _parsed(frame[:4])
        if following is not kind or frame[kind.xing : kind.xing + 4] in _XING:
            break
    return _Run(kind, start, last, position, count)


def _frame_at(data: Bytes, position: int) -> tuple[_Kind | None, int]:
    return _parsed(data.at(position, 4))


_kind = functools.cache(_Kind)


@functools.lru_cache(1024)
def _parsed(header: bytes) -> tuple[_Kind | None, int]:
    """A frame's kind and its size in bytes."""
    if len(header) < 4 or header[0] != 255 or header[1] < 224:
        return None, 0
    version, layer, bit_rate, rate = header[1] >> 3 & 3, 4 - (header[1] >> 1 & 3), header[2] >> 4, header[2] >> 2 & 3
    if version == 1 or layer == 4 or bit_rate in (0, 15) or rate == 3:
        return None, 0
    mpeg1, mono = version == 3, header[3] >> 6 == 3
    rate = (44100, 48000, 32000)[rate] >> {3: 0, 2: 1, 0: 2}[version]
    samples = 384 if layer == 1 else 1152 if mpeg1 or layer == 2 else 576
    slot = 4 if layer == 1 else 1
    slots = samples * 125 * _KILOBITS[mpeg1, layer][bit_rate - 1] // (rate * slot) + (header[2] >> 1 & 1)
    side_information = (17 if mono else 32) if mpeg1 else (9 if mono else 17)
    return _kind(rate, samples, 4 + side_information), slots * slot
