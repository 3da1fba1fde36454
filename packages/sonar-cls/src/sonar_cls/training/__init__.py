"""From a split corpus to a finished run."""
