"""Stored rows as a `datasets.Dataset`. Importing this takes seconds, so only `as_dataset` does.

The dataset's `map` keeps its result in memory unless it is given a `cache_file_name`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset
from datasets.table import InMemoryTable

from audiofeat.store.entry import CacheEntry


class _StoredTable(InMemoryTable):
    """Pickles as its entry, where the base class would pickle every row for each worker process."""

    def __init__(self, table: pa.Table, source: tuple[CacheEntry, Sequence[str], int]) -> None:
        super().__init__(table)
        self._source = source

    def replace_schema_metadata(self, metadata: Any = None) -> "_StoredTable":
        return _StoredTable(self.table.replace_schema_metadata(metadata), self._source)

    def __reduce__(self) -> tuple[Any, ...]:
        return _table_of, (*self._source, self.schema.metadata)


def _table_of(entry: CacheEntry, paths: Sequence[str], width: int, metadata: Any = None) -> _StoredTable:
    chunks = []
    for values, sizes in entry.adjacent_rows():
        bounds = np.concatenate([[0], (sizes // width).cumsum()])
        chunks.append(pa.LargeListArray.from_arrays(bounds, pa.FixedSizeListArray.from_arrays(values, width)))
    # Arrow takes only valid UTF-8, and a file's name may not be.
    names = pa.array([path.encode(errors="backslashreplace") for path in paths], pa.string())
    columns = {
        "path": names.take(entry.column("clip")),
        "clip": entry.column("clip"),
        "start": entry.column("start"),
        "values": pa.chunked_array(chunks, pa.large_list(pa.list_(pa.float32(), width))),
    }
    return _StoredTable(pa.table(columns, metadata=metadata), (entry, paths, width))


def dataset_of(entry: CacheEntry, paths: Sequence[str], width: int) -> Dataset:
    """Each row's values have the shape (-1, width), and stay in the store's files."""
    return Dataset(_table_of(entry, paths, width), fingerprint=entry.key).with_format(
        "numpy", ["values"], output_all_columns=True
    )
