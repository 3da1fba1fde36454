from .head import Head as Head
from .pooling import POOLINGS as POOLINGS
from .pooling import pooled as pooled
from .ridge import Ridge as Ridge
from .ridge import fit_ridge as fit_ridge
from .ridge import held_out_scores as held_out_scores
