"""Where the sound in a file really lies, whatever its header says. Decoding it is left to libsndfile and FFmpeg."""

from audiofeat.audio.containers import chunked, flac, mp4, mpeg, ogg
from audiofeat.audio.containers.layout import Bytes, Layout

# MP3 is last, as it has no signature of its own.
_FORMATS = (chunked.layout, flac.layout, ogg.layout, mp4.layout, mpeg.layout)


def layout_of(data: Bytes) -> Layout:
    for layout in _FORMATS:
        if found := layout(data):
            return found
    return Layout()
