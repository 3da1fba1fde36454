"""MP4 and M4A. Of files that are joined, FFmpeg reads only the first."""

from itertools import pairwise

from audiofeat.audio.containers.layout import Bytes, Layout, Part, repaired


def layout(data: Bytes) -> Layout | None:
    if data.head[4:8] != b"ftyp":
        return None
    starts, position = [], 0
    while len(box := data.at(position, 16)) == 16:
        starts += [position] if box[4:8] == b"ftyp" else []
        size = int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])
        if size < 8:
            break
        position += size
    parts = [Part(start, stop, needs_ffmpeg=True) for start, stop in pairwise([*starts, data.size])]
    return repaired(parts, [], len(parts))
