"""From real audio: does `adapt`, with no option, learn new sounds and keep the old ones?

    python esc10_adapting.py ESC10 OUT new-sounds   # a captioner of eight classes learns the other two
    python esc10_adapting.py ESC10 OUT whisper      # Whisper, which has only transcribed speech, learns all ten
    python esc10_adapting.py ESC10 OUT marks --also SHIPS   # which sounds does a captioner mark as unfamiliar?

Each class has one template caption. Folds 1 to 3 train, 4 validates and 5 tests.
"""

import argparse
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import petl_methods as petl
import torch
import transformers
from aac_caption import AdaptSettings, Captioner, TrainSettings, adapt, read_corpus, train
from aac_caption.model.tokenizer import clean_caption
from aac_caption.runs import run_folder
from audiofeat import EncoderSettings, find_audio, read_audio
from petl_methods.experiment.commands.command_line import start_logging
from petl_methods.experiment.files import write_table

# CIDEr-D reaches 10 only for captions of four words or more.
PHRASES = (
    "a dog barks loudly", "rain falls on the ground", "waves break on the shore", "a baby cries and wails",
    "a clock ticks steadily", "a person sneezes once", "a helicopter flies overhead", "a chainsaw cuts wood",
    "a rooster crows at dawn", "a fire crackles and pops",
)  # fmt: skip
SPLITS = {"1": "train", "2": "train", "3": "train", "4": "validation", "5": "test"}


def table_of(esc10: Path, classes: slice, table: Path) -> Path:
    folders = sorted(folder for folder in esc10.resolve().iterdir() if folder.is_dir())
    if len(folders) != len(PHRASES):
        raise SystemExit(f'{esc10} should hold ten class folders, from "001 - Dog bark" on.')
    rows = [
        [file, SPLITS[file.name[0]], file.name.split("-")[1], phrase]
        for folder, phrase in list(zip(folders, PHRASES, strict=True))[classes]
        for file in find_audio(folder)
    ]
    write_table(table, ["file_name", "split", "group", "caption"], rows)
    return table


def cider_d(run: Path, data: Path) -> float:
    return Captioner(run).evaluate(data)[1]["all"]["cider_d"]


def new_sounds(esc10: Path, out: Path, backbone: str, seeds: int, **changes: Any) -> None:
    old, new = table_of(esc10, slice(8), out / "eight.csv"), table_of(esc10, slice(8, None), out / "two.csv")
    encoder, rows = EncoderSettings(backbone, patch_stride=14), []
    for seed in range(seeds):
        first, adapted = out / f"eight-{seed}", out / f"ten-{seed}"
        if not run_folder(first).is_finished:
            train(old, first, TrainSettings.from_preset("small", encoder=encoder, seed=seed, **changes), test=False)
        if not run_folder(adapted).is_finished:
            adapt(first, new, adapted, AdaptSettings(seed=seed, **changes), test=False)
        rows.append([cider_d(adapted, new), cider_d(first, old), cider_d(adapted, old)])
        print(
            "seed {}: new classes {:.2f}; old classes {:.2f} before and {:.2f} after".format(seed, *rows[-1]),
            flush=True,
        )
    print("mean: new classes {:.2f}; old classes {:.2f} before and {:.2f} after".format(*map(fmean, zip(*rows))))  # noqa: B905


def marks(esc10: Path, out: Path, backbone: str, others: list[Path], **changes: Any) -> None:
    settings = TrainSettings.from_preset("small", encoder=EncoderSettings(backbone, patch_stride=14), **changes)
    for name, count in {"eight": 8, "ten": 10}.items():
        data, run = table_of(esc10, slice(count), out / f"{name}.csv"), run_folder(out / f"marks-{name}")
        if not run.is_finished:
            train(data, run.path, settings, test=False)
        captioner, own = Captioner(run.path), [Path(str(clip.audio)) for clip in read_corpus(data).split("test")]
        for source, files in [("its own test clips", own), *((each.name, find_audio(each)) for each in others)]:
            marked = sum(caption.unfamiliar for caption in captioner.caption(files))
            print(f"{name} classes: marks {marked} of {len(files)} of {source}", flush=True)


def generated(name: str, run: Path, files: list[Path]) -> list[str]:
    """The captions of transformers' own feature extractor and `generate`, with the run's tuning and search."""
    whisper: Any = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    whisper.generation_config.max_length = None
    petl.load(whisper, run / "tuning")
    processor: Any = transformers.WhisperProcessor.from_pretrained(name)
    text = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>clotho > caption: "
    prompt = torch.tensor([processor.tokenizer(text, add_special_tokens=False)["input_ids"]])
    search, captions = run_folder(run).read_json("model.json")["decoding"], []
    for file in files:
        features = processor(read_audio(file, 16000), sampling_rate=16000, return_tensors="pt").input_features
        # Whisper's own method wraps this one in the handling of speech, and would choose the prompt itself.
        tokens: Any = transformers.GenerationMixin.generate(
            whisper,
            features,
            decoder_input_ids=prompt,
            num_beams=search["beams"],
            early_stopping=True,
            no_repeat_ngram_size=search["no_repeat"],
            min_new_tokens=search["min_tokens"],
            max_new_tokens=search["max_tokens"],
        )
        captions.append(
            clean_caption(processor.tokenizer.decode(tokens[0, prompt.shape[1] :], skip_special_tokens=True))
        )
    return captions


def whisper(esc10: Path, out: Path, name: str, **changes: Any) -> None:
    data, run = table_of(esc10, slice(None), out / "ten.csv"), run_folder(out / "whisper")
    if not run.is_finished:
        adapt(name, data, run.path, AdaptSettings(**changes), test=False)
        print(f"adapting took {time.process_time() / 60:.1f} CPU minutes and {run.metrics()['epochs']:g} epochs")
    clips = read_corpus(data).split("test").clips
    files = [Path(str(clip.audio)) for clip in clips]
    ours = Captioner(run.path).caption(files)
    right = sum(caption == clip.captions[0] for caption, clip in zip(ours, clips, strict=True))
    print(f"names the sound in {right} of {len(clips)} clips of fold 5 ({right / len(clips):.1%})")
    print(f"marks {sum(caption.unfamiliar for caption in ours)} of them as unfamiliar")
    same = sum(a == b for a, b in zip(ours, generated(name, run.path, files), strict=True))
    print(f"{same} of {len(clips)} captions equal those of transformers' generate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("esc10", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("trial", choices=["new-sounds", "whisper", "marks"])
    parser.add_argument("--model", help="The backbones to hear through, or the Whisper to adapt.")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, help="To try the script quickly.")
    parser.add_argument("--also", type=Path, nargs="*", default=[], help="Folders of other sounds, for marks.")
    args = parser.parse_args()
    start_logging()
    changes = {"epochs": args.epochs} if args.epochs else {}
    backbone = args.model or "openai/whisper-tiny:2+facebook/dinov2-small:6"
    if args.trial == "whisper":
        whisper(args.esc10, args.out, args.model or "openai/whisper-tiny", **changes)
    elif args.trial == "marks":
        marks(args.esc10, args.out, backbone, args.also, **changes)
    else:
        new_sounds(args.esc10, args.out, backbone, args.seeds, **changes)


if __name__ == "__main__":
    main()
