from .command_line import Command as Command
from .command_line import run_commands as run_commands
