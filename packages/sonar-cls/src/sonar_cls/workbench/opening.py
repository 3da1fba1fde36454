"""Not built yet."""


def open_workbench() -> None:
    """Open the workbench on a folder of recordings."""
    raise NotImplementedError
