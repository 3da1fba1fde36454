"""From real audio: can a captioner name both of two ESC-10 clips played in a row?

    python esc10_pairs.py ESC10 OUT [--also FOLDER]

Pairs are drawn within folds: 1 to 3 train, 4 validates and 5 tests. The captions are templates. --also captions a
folder of other recordings with the trained run, and fails on any warning but one on length.

So that the captioner can also name one sound alone, a quarter as many pairs of one class are added to training and
validation. It then captions two minutes of fold 5's dogs, chainsaws and babies in windows of ten seconds.
"""

import argparse
import functools
import logging
import math
import warnings
from pathlib import Path

import numpy as np
import soundfile
from aac_caption import Architecture, Captioner, Decoding, TrainSettings, read_corpus, train
from aac_caption.runs import run_folder
from audiofeat import EncoderSettings, find_audio, read_audio
from petl_methods.experiment.commands.command_line import start_logging
from petl_methods.experiment.files import write_table

RATE = 16000
PHRASES = (
    "a dog barks", "rain falls", "sea waves break", "a baby cries", "a clock ticks",
    "someone sneezes", "a helicopter flies", "a chainsaw runs", "a rooster crows", "a fire crackles",
)  # fmt: skip
TEMPLATES = ("{} and then {}", "{} before {}", "first {} and later {}")
LONG_RECORDING = ("a dog barks", "a chainsaw runs", "a baby cries")
# Each split's folds, and its share of the pairs.
SPLITS = {"train": ("123", 8 / 11), "validation": ("4", 1 / 11), "test": ("5", 2 / 11)}


def make_pairs(esc10: Path, out: Path, pairs: int) -> Path:
    table = out / "esc10-pairs.csv"
    if table.exists():
        return table
    folders = sorted(folder for folder in esc10.iterdir() if folder.is_dir())
    if len(folders) != len(PHRASES):
        raise SystemExit(f'{esc10} should hold ten class folders, from "001 - Dog bark" on.')
    read = functools.cache(lambda path: read_audio(path, RATE))
    random, rows = np.random.default_rng(0), []
    (out / "audio").mkdir(parents=True, exist_ok=True)
    mixed = [(split, folds, round(share * pairs), 2) for split, (folds, share) in SPLITS.items()]
    alike = [(split, folds, count // 4, 1) for split, folds, count, _ in mixed if split != "test"]
    for split, folds, count, sounds in mixed + alike:
        clips = [[path for path in find_audio(folder) if path.name[0] in folds] for folder in folders]
        for index in range(count):
            labels = random.choice(len(PHRASES), sounds, replace=False)[[0, -1]]
            samples = np.concatenate([read(random.choice(clips[label])) for label in labels])
            name = f"{split}-{'alike-' if sounds == 1 else ''}{index:03}.wav"
            soundfile.write(out / "audio" / name, samples.clip(-1, 1), RATE)
            templates = TEMPLATES if sounds == 2 else ["{}"] * len(TEMPLATES)
            rows.append([name, split, *(text.format(*(PHRASES[label] for label in labels)) for text in templates)])
    write_table(table, ["file_name", "split", "caption_1", "caption_2", "caption_3"], rows)
    return table


def two_minutes(esc10: Path, out: Path) -> Path:
    """Fold 5's clips of each of `LONG_RECORDING`'s classes in turn: 40 seconds of each."""
    folders = sorted(folder for folder in esc10.iterdir() if folder.is_dir())
    files = [
        path for phrase in LONG_RECORDING for path in find_audio(folders[PHRASES.index(phrase)]) if path.name[0] == "5"
    ]
    soundfile.write(
        out / "two-minutes.wav", np.concatenate([read_audio(path, RATE) for path in files]).clip(-1, 1), RATE
    )
    return out / "two-minutes.wav"


def sounds_in(caption: str) -> list[str]:
    return sorted((phrase for phrase in PHRASES if phrase in caption), key=caption.index)


class Refuse(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if "window_seconds" not in record.getMessage():  # A file that is long is rightly noted.
            raise SystemExit(f"a warning was logged: {record.getMessage()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("esc10", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--backbone", default="openai/whisper-tiny:4+openai/whisper-base:4+facebook/dinov2-small:6")
    parser.add_argument("--pairs", type=int, default=550)
    parser.add_argument("--also", type=Path)
    parser.add_argument("--validation", action="store_true", help="Score fold 4 alone, to choose settings.")
    args = parser.parse_args()
    start_logging()
    table, run = make_pairs(args.esc10, args.out, args.pairs), run_folder(args.out / "run")
    if not run.is_finished:
        encoder, model = (
            EncoderSettings(args.backbone, patch_stride=14),
            Architecture(width=64, decoder_layers=2, init="scaled"),
        )
        decoding = Decoding(min_tokens=3)  # One sound alone takes three words.
        changes = {
            "epochs": 24,
            "validate_every": 252,
            "batch_size": 24,
            "learning_rate": 2e-3,
            "masking": 0.3,
            "weight_decay": 1.0,
            "mixup": 0.4,
        }
        train(
            table,
            run.path,
            TrainSettings.from_preset("small", encoder=encoder, model=model, decoding=decoding, **changes),
            test=False,
        )

    captioner, split = Captioner(run.path), "validation" if args.validation else "test"
    clips = read_corpus(table, audio=False).split(split).where(lambda clip: "alike" not in clip.name)
    captions, _ = captioner.evaluate(table, split=split)
    pairs = [(sounds_in(captions[clip.name]), sounds_in(clip.captions[0])) for clip in clips]
    both = np.mean([set(said) == set(truth) for said, truth in pairs])
    print(f"{len(pairs)} pairs from fold {SPLITS[split][0]}")
    print(f"names both sounds and no other: {both:.0%} (chance {1 / math.comb(len(PHRASES), 2):.1%})")
    print(f"and in the right order: {np.mean([said == truth for said, truth in pairs]):.0%}")
    if not args.validation:
        print(f"two minutes, a third each of: {', '.join(LONG_RECORDING)}")
        for start, end, caption in captioner.timeline(two_minutes(args.esc10, args.out), 10):
            print(f"{start:5.0f} to {end:3.0f} s: {caption}")
    if args.also:
        warnings.simplefilter("error")
        for name in (None, "transformers"):  # transformers' messages do not reach the root.
            logging.getLogger(name).addHandler(Refuse(logging.WARNING))
        files = find_audio(args.also)
        for file, caption in zip(files, captioner.caption(files), strict=True):
            print(f"{file.name}: {caption}")
        print(f"{len(files)} files captioned without a warning but on their length")


if __name__ == "__main__":
    main()
