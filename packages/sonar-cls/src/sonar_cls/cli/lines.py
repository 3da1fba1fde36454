"""What the command prints."""

from petl_methods.experiment.commands import Command

lines = Command("sonar_cls:lines")
