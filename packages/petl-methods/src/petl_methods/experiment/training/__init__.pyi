from .devices import Placement as Placement
from .devices import map_batches as map_batches
from .fitting import fit as fit
from .loaders import TaskData as TaskData
from .module import TaskModule as TaskModule
from .progress import Progress as Progress
from .steps import Recipe as Recipe
