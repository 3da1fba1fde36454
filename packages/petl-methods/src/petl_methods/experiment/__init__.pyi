from . import commands as commands
from . import files as files
from . import hardware as hardware
from . import reports as reports
from . import settings as settings
from . import study as study
from . import training as training
