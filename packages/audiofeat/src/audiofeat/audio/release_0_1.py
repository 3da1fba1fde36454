"""Which clips release 0.1 read as they are read today, so that what it cached of them can be kept."""

from contextlib import closing

from audiofeat.audio.mixing import Mixer
from audiofeat.audio.reading import frames_of
from audiofeat.audio.recording import BLOCK_VALUES, Recording
from audiofeat.errors import AudioError
from audiofeat.settings import Clip


def was_read_right(clip: Clip, channel: int | None, segment_seconds: float | None = None) -> bool:
    """Decodes nothing, but for one block of a clip whose channels are averaged."""
    try:
        with closing(Recording(clip.path)) as recording:
            info = recording.info
            first, last = frames_of(clip, info)
            short = segment_seconds is not None and last - first < round(segment_seconds * info.sample_rate)
            if info.notes or (short and last - first < info.frames) or (first and not recording.seeks_at_once):
                return False
            if channel is not None or info.channels == 1:
                return True
            recording.seek(first)
            block = recording.read(min(last - first, BLOCK_VALUES // info.channels))
    except (AudioError, OSError):
        return False
    if not len(block):
        return False
    mixer = Mixer(info.channels)
    mixer.mix(block)
    return not mixer.cancels
