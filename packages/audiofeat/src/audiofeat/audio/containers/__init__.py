"""Where the sound in a file really lies, whatever its header says. Nothing here decodes: libsndfile and FFmpeg do."""

from audiofeat.audio.containers import chunked, flac, mpeg, ogg
from audiofeat.audio.containers.layout import Bytes, Layout

# MP3 is last, as it has no signature of its own.
_FORMATS = (chunked.layout, flac.layout, ogg.layout, mpeg.layout)


def layout_of(data: Bytes) -> Layout:
    for layout in _FORMATS:
        if found := layout(data):
            return found
    return Layout()
