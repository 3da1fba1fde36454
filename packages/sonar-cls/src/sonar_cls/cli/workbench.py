"""What the command prints."""

from petl_methods.experiment.commands import Command

open_workbench = Command("sonar_cls:open_workbench")
