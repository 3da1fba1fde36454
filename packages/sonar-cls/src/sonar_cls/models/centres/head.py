"""A detector's head, and its file. It needs no torch, so scoring kept tokens starts at once."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import replacing
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from sonar_cls.models.centres.blocks import BANDS, Layout
from sonar_cls.models.centres.decoder import TERMS, Rule, decoded

FORMAT_VERSION = 1
ROWS_AT_ONCE = 4096


def split_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of bytes, as they are kept -> their tokens as floats, and their spectra."""
    return rows[:, :-BANDS].view(np.int8).astype(np.float32), rows[:, -BANDS:]


@dataclass(frozen=True)
class Features:
    """A token, standardised, and its likeness to each of some tokens from marked events.

    Attributes:
        mean: (width,) of the training tokens.
        scale: (width,) the inverse of their deviation.
        examples: (width, examples), each of length 1.
    """

    mean: np.ndarray
    scale: np.ndarray
    examples: np.ndarray

    def of(self, tokens: np.ndarray) -> np.ndarray:
        """(tokens, width + examples)"""
        standard = (tokens - self.mean) * self.scale
        cosines = standard @ self.examples
        cosines /= np.sqrt(np.einsum("ij,ij->i", standard, standard))[:, None] + 1e-6
        return np.hstack([standard, np.square(np.maximum(cosines, 0, out=cosines), out=cosines)])


@dataclass(frozen=True)
class Part(Features):
    """The terms in some `columns` are the features times `weights`, plus `biases`."""

    weights: np.ndarray
    biases: np.ndarray
    columns: np.ndarray


@dataclass(frozen=True)
class CentreHead:
    """`tokens` names what computes those that it reads, and `rules` has one for each class."""

    tokens: str
    layout: Layout
    parts: Sequence[Part]
    rules: Sequence[Rule]

    def terms(self, tokens: np.ndarray) -> np.ndarray:
        terms = np.zeros((len(tokens), len(self.rules) * TERMS), np.float32)
        for part in self.parts:
            terms[:, part.columns] = part.of(tokens) @ part.weights + part.biases
        return terms

    def events(self, rows: Iterable[np.ndarray], rate: int) -> np.ndarray:
        """In a recording's consecutive rows, which were read at this rate."""
        terms = ((self.terms(tokens), spectra.copy()) for tokens, spectra in map(split_rows, _evenly(rows)))
        return decoded(terms, self.rules, self.layout.step, rate)

    def save(self, path: Path) -> None:
        arrays = {
            f"{index}.{name}": np.ascontiguousarray(array)
            for index, part in enumerate(self.parts)
            for name, array in vars(part).items()
        }
        about = {"format_version": FORMAT_VERSION, "tokens": self.tokens, "layout": asdict(self.layout)}
        about |= {"parts": len(self.parts), "rules": [asdict(rule) for rule in self.rules]}
        with replacing(path) as temporary:
            temporary.write_bytes(save(arrays, {"head": json.dumps(about)}))

    @classmethod
    def load(cls, path: Path) -> "CentreHead":
        try:
            with safe_open(path, "numpy") as file:
                if (about := json.loads(file.metadata()["head"]))["format_version"] <= FORMAT_VERSION:
                    parts = [
                        Part(*(file.get_tensor(f"{index}.{each.name}") for each in fields(Part)))
                        for index in range(about["parts"])
                    ]
                    return cls(about["tokens"], Layout(**about["layout"]), parts, [Rule(**r) for r in about["rules"]])
        except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Copy the run again, or train it again.") from error
        raise InputError(f"{path} was written by a newer version. Upgrade sonar-cls.")


def _evenly(rows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """A product's rounding depends on its size, and kept tokens must give the very scores that new ones do."""
    held = None
    for each in rows:
        held = each if held is None else np.concatenate([held, each])
        while len(held) >= ROWS_AT_ONCE:
            yield held[:ROWS_AT_ONCE]
            held = held[ROWS_AT_ONCE:]
    if held is not None and len(held):
        yield held
