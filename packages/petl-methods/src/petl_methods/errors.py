"""The errors that a user can put right."""


class InputError(ValueError):
    """A file or setting that cannot be used. The message says what is wrong, where, and what to do."""


class TuningError(InputError):
    """A method or a saved tuning that does not fit the model. The model is left as it was."""
