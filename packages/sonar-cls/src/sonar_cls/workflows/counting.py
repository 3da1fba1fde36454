"""Not built yet."""


def count() -> None:
    """Count calls, with intervals, from detections and verdicts."""
    raise NotImplementedError


def sample() -> None:
    raise NotImplementedError
