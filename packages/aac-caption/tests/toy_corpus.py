"""A toy corpus whose embeddings say which two sounds a clip holds, and a tiny run trained on it."""

import csv
import itertools
import logging
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from aac_caption.settings import AdaptSettings, Architecture, Decoding, TrainSettings
from aac_caption.workflows.training import train
from audiofeat import EncoderSettings

SOUNDS = {"dog": "a dog barks", "bird": "a bird sings", "car": "a car passes", "rain": "rain falls"}
WIDTH = 12


def write_toy(folder, name="toy", sizes=(("train", 48), ("validation", 12), ("test", 13)), link="and then"):
    """A clip's keyword is its first sound, and it has 2 to 4 positions. Every corpus shares `folder`/embeddings."""
    (folder / "embeddings").mkdir(parents=True, exist_ok=True)
    random, pairs = np.random.default_rng(0), itertools.cycle(itertools.permutations(range(len(SOUNDS)), 2))
    rows = [["file_name", "split", "keywords", "caption_1", "caption_2"]]
    for split, count in sizes:
        for index, (first, second) in zip(range(count), pairs, strict=False):
            embeddings = random.normal(0, 0.05, (random.integers(2, 5), WIDTH))
            embeddings[:, [first, len(SOUNDS) + second]] += 1
            np.save(folder / "embeddings" / f"{name}-{split}-{index}.npy", embeddings.astype(np.float32))
            caption = f"{list(SOUNDS.values())[first]} {link} {list(SOUNDS.values())[second]}"
            rows.append([f"{name}-{split}-{index}.wav", split, list(SOUNDS)[first], caption, f"{caption.title()}."])
    with (folder / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / f"{name}.csv"


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUDIOFEAT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def own_logging():
    """The command line points the packages' loggers at a stream that pytest closes."""
    yield
    for name in ("aac_caption", "audiofeat", "petl_methods"):
        logging.getLogger(name).handlers.clear()


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    quick = TrainSettings.from_preset(
        "small",
        encoder=EncoderSettings("precomputed", folder=folder / "embeddings"),
        model=Architecture(width=32, decoder_layers=1, init="bart"),
        decoding=Decoding(max_tokens=10),
        epochs=1,
        batch_size=24,
        learning_rate=1e-2,
        dropout=0.0,
        weight_decay=0.1,
        mixup=0.0,
        masking=0.0,
    )
    return SimpleNamespace(
        folder=folder,
        data=write_toy(folder),
        other=write_toy(folder, "other", (("train", 48),), link="before"),
        write=write_toy,
        settings=lambda **changes: replace(quick, **changes),
        adapting=lambda **changes: replace(
            AdaptSettings(epochs=1, batch_size=16, domain="animals", method="lora", replay=False), **changes
        ),
        test_files=[folder / "embeddings" / f"toy-test-{index}.npy" for index in range(13)],
    )


@pytest.fixture(scope="session")
def generic(toy):
    train(toy.data, toy.folder / "generic", toy.settings(epochs=30, validate_every=40))
    return toy.folder / "generic"
