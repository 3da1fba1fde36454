"""The `aac-caption` command."""

from aac_caption.cli.commands import COMMANDS, main

__all__ = ["COMMANDS", "main"]
