"""What audio that nobody reviewed can teach: how much ordinary sound varies, but not what is in it.

A readout that has met only a review's calls and near misses fires on whatever is unlike both.
"""

from dataclasses import replace

import numpy as np
from torch import Tensor

from sonar_cls.models.pooled_network import PooledNetwork
from sonar_cls.models.stored_rows import PooledEmbeddings, Store
from sonar_cls.training.segments import Segments, probed

_WINDOWS = 2000


def unreviewed_embeddings(network: PooledNetwork, store: Store, learnt: Segments) -> Tensor | None:
    """Of windows that no mark touches, spread over the unreviewed recordings that `learnt` is from; or None."""
    wanted = np.isin(np.arange(len(learnt.entries)), learnt.entry_index) & [not e.is_reviewed for e in learnt.entries]
    if not wanted.any():
        return None
    infos = probed([learnt.entries[index] for index in np.flatnonzero(wanted).tolist()])
    lengths = {path: info.seconds for path, info in infos.items()}
    planned = learnt.as_planned(wanted.tolist(), lengths, learnt.seconds, learnt.seconds)
    unmarked = np.flatnonzero(planned.targets.isnan().all(dim=1).numpy())
    if len(unmarked) < 2:
        return None
    picked = planned.subset(unmarked[np.unique(np.linspace(0, len(unmarked) - 1, _WINDOWS).astype(int))])
    store = replace(store, clips=picked.as_clips(), settings=replace(store.settings, hop_seconds=None))
    embeddings = PooledEmbeddings(store, network)
    return embeddings[np.arange(len(embeddings.stored))]
