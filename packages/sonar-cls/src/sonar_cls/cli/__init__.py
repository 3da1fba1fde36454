"""The `sonar-cls` command."""

from sonar_cls.cli.commands import COMMANDS, main

__all__ = ["COMMANDS", "main"]
