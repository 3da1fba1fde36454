"""The error that bad input raises, and the two kinds of it that a command has more to say about."""

from collections.abc import Iterable


class AudioError(ValueError):
    """Audio, settings or weights that cannot be used. The message is one line: what, where, and what to do."""


class UnreadableFilesError(AudioError):
    """Some files of a corpus cannot be used."""


class WeightsError(AudioError):
    """A pretrained model cannot be had."""


def unreadable(reasons: Iterable[str], advice: str) -> AudioError:
    """One error for every file that failed, so that they can all be mended in one go."""
    distinct = list(dict.fromkeys(reasons))
    count = "1 file" if len(distinct) == 1 else f"{len(distinct)} files"
    return UnreadableFilesError(f"{count} cannot be used: {'; '.join(distinct)}. {advice}")


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def misfit(error: Exception) -> str:
    """Why tensors did not go into a model, on one line."""
    return f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
