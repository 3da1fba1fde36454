"""Not built yet."""


def lines() -> None:
    """Draw LOFAR and DEMON pictures, and list tonals and propeller rates."""
    raise NotImplementedError
