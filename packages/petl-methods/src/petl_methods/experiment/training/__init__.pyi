from .devices import Placement as Placement
from .devices import map_batches as map_batches
from .devices import without_tf32 as without_tf32
from .fitting import fit as fit
from .history import History as History
from .loaders import TaskData as TaskData
from .module import TaskModule as TaskModule
from .steps import Recipe as Recipe
