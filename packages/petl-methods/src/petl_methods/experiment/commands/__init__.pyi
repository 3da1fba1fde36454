from .command import Command as Command
from .command_line import run_commands as run_commands
from .shell import quoted as quoted
