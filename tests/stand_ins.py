"""Tiny synthetic stand-ins, under the names that the manual's examples use."""

import shutil
from pathlib import Path

import audiofeat
import numpy as np
import soundfile
from aac_caption.model.testing import write_tiny_captioner
from aac_caption.runs import DEFAULT_CAPTIONER
from audiofeat.encoders.passt_weights import URLS
from audiofeat.testing import write_tiny_backbone, write_tiny_passt, write_tiny_whisper
from petl_methods.experiment.files.tables import write_table
from sonar_cls.data.annotations.synthetic_calls import simulate_calls
from sonar_cls.settings import AUDIO_BACKBONE, AUDIOSET_BACKBONE, SMALL_BACKBONE

ROOT = Path(__file__).parents[1]
_PARTS = ("train", "train", "train", "validation", "test")
_CAPTIONS = {
    "dog": "A dog barks twice.",
    "car": "A car passes by.",
    "rain": "rain falls on a roof",
    "crowd": "a crowd talks in a hall",
    "door": "a door creaks and then shuts",
}


def _sound(path, seconds=0.3):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(list(str(path).encode())).normal(0, 0.1, int(8000 * seconds)), 8000)


def _write_classes():
    for folder in ("recordings", "harbour", "other-harbour", "birds", "DATA"):
        for name in (f"{label}/{label}-{vessel}/a.wav" for label in ("ferry", "tug") for vessel in range(6)):
            _sound(f"{folder}/{name}")
    write_table("esc10.csv", ["path", "label"], [[path, path.parts[1]] for path in audiofeat.find_audio("DATA")])
    for name in ("survey/monday.wav", "extra.flac", "dog.wav"):
        _sound(name, 10)
    write_table("upcalls.csv", ["path", "start", "end", "label", "score"], [["survey/monday.wav", 2, 3, "upcall", 0.9]])


def _write_sonar_corpora():
    rows = []
    for label in ("Cargo", "Passengership"):
        for number, part in enumerate(_PARTS, 1):
            _sound(f"DeepShip/{label}/20171104-{number}/{number}.wav")
            rows.append([label, f"20171104-{number}", number, part])
    write_table("deepship.csv", ["class", "folder", "file_stem", "split"], rows)

    rows = []
    for label, first in {"A": 73, "B": 50, "C": 6, "D": 22, "E": 81}.items():
        for number, part in enumerate(_PARTS[2:], first):
            _sound(f"ShipsEar/{label}/{number}__10_07_13_boat.wav")
            rows.append([label, f"{number}__10_07_13_boat", part])
    write_table("shipsear.csv", ["class", "file_stem", "split"], rows)

    for index, part in enumerate(_PARTS):
        for label in ("cargo", "tug"):
            _sound(f"VTUAD/inclusion_2000_exclusion_4000/{part}/audio/{label}/{index}.wav")


def _write_caption_corpora():
    clips = [(f"{word}{number}", word, caption) for word, caption in _CAPTIONS.items() for number in range(2)]
    for split, short in {"development": "train", "validation": "val", "evaluation": "test"}.items():
        named = [[f"{short}-{name}.wav", *rest] for name, *rest in clips]
        write_table(f"CLOTHO/clotho_captions_{split}.csv", ["file_name", "caption_1"], [row[::2] for row in named])
        write_table(f"CLOTHO/clotho_metadata_{split}.csv", ["file_name", "keywords"], [row[:2] for row in named])
        videos = [[f"{short}{name}", 30, caption] for name, _, caption in clips]
        write_table(f"AUDIOCAPS/{short}.csv", ["youtube_id", "start_time", "caption"], videos)
        Path("stand-in/clotho", split).mkdir(parents=True)
        for (name, *_), (video, *_) in zip(named, videos, strict=True):
            _sound(f"CLOTHO/{split}/{name}")
            _sound(f"AUDIOCAPS/{short}/{video}.wav")
            np.save(f"stand-in/clotho/{split}/{name}.npy", np.random.default_rng(0).normal(size=(5, 8)))
    own = [[path, _CAPTIONS["dog"]] for folder in ("DATA", "birds") for path in audiofeat.find_audio(folder)]
    write_table("my-captions.csv", ["file_name", "caption"], own)
    shutil.copytree("CLOTHO", "clotho", dirs_exist_ok=True)
    shutil.copy("CLOTHO/clotho_captions_evaluation.csv", ".")
    for system in ("output.csv", "new.csv", "old.csv"):
        write_table(system, ["file_name", "caption_predicted"], [row[::2] for row in named])


def write_stand_ins():
    """In the working folder and the cache. A folder with a hub model's name is loaded in that model's place."""
    write_tiny_backbone(AUDIOSET_BACKBONE, blocks=1)
    write_tiny_backbone(SMALL_BACKBONE, blocks=6)  # The manual cuts it to six.
    write_tiny_passt(audiofeat.cache_folder() / "weights" / URLS["passt"].rpartition("/")[2], blocks=1)
    write_tiny_whisper(AUDIO_BACKBONE)
    write_tiny_captioner(DEFAULT_CAPTIONER)
    simulate_calls("annotated", seconds=30, loudness=8)
    _write_classes()
    _write_sonar_corpora()
    _write_caption_corpora()
    shutil.copytree(ROOT / "apps", "apps")
    for plan in ROOT.glob("packages/*/benchmarks/*.yaml"):
        shutil.copy(plan, ".")
