"""What the command prints."""

from petl_methods.experiment.commands import Command

count = Command("sonar_cls:count")
