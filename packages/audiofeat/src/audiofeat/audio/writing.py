"""Writing the audio of the synthetic demos."""

import io
from pathlib import Path

import soundfile
from numpy.typing import ArrayLike


def write_wav(path: Path, samples: ArrayLike, sample_rate: int) -> None:
    # By way of memory, since libsndfile reports a full disk only as "System error".
    soundfile.write(content := io.BytesIO(), samples, sample_rate, format="WAV")
    try:
        path.write_bytes(content.getvalue())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
