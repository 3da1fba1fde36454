"""Tunes five published models with no description, and resumes a plain Trainer. Exits with 1 if any check fails.

Each model takes two methods in turn and trains one step on noise. A new process then opens the tuning in one call,
and must give the same logits. The weights come from the Hugging Face hub, about 1.2 GB.
"""

import logging
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import petl_methods as petl
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

NOISE = torch.Generator().manual_seed(0)
WORDS = torch.randint(3, 30, (2, 8), generator=NOISE)
# Class, options for from_pretrained, a batch, and the method beside LoRA. wav2vec2 and DINOv2 get new heads.
MODELS = {
    "facebook/wav2vec2-base-960h": (
        hf.AutoModelForCTC,
        {"vocab_size": 40, "ignore_mismatched_sizes": True},
        {"input_values": torch.randn(2, 16000, generator=NOISE), "labels": WORDS},
        "hpt-gated",
    ),
    "facebook/dinov2-small": (
        hf.AutoModelForImageClassification,
        {"num_labels": 2},
        {"pixel_values": torch.randn(2, 3, 112, 112, generator=NOISE), "labels": torch.tensor([0, 1])},
        "hpt",
    ),
    "google-t5/t5-small": (
        hf.AutoModelForSeq2SeqLM,
        {},
        {"input_ids": WORDS, "labels": WORDS},
        "adapter:sites=attention/cross-attention",
    ),
    "distilbert/distilgpt2": (hf.AutoModelForCausalLM, {}, {"input_ids": WORDS, "labels": WORDS}, "ssf"),
    "openai/whisper-tiny": (
        hf.AutoModelForSpeechSeq2Seq,
        {},
        {"input_features": torch.randn(2, 80, 3000, generator=NOISE), "labels": WORDS},
        "adapter",
    ),
}
RESUMED = "facebook/dinov2-small"
CHECKPOINT_LIMIT = 3


class StopHalfway(hf.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        control.should_training_stop = state.global_step == state.max_steps // 2


def pretrained(name):
    kind, options, _, _ = MODELS[name]
    return kind.from_pretrained(name, **options)


@torch.no_grad()
def logits(name, model):
    return model.eval()(**MODELS[name][2]).logits.contiguous()


def megabytes(*paths):
    return sum(path.stat().st_size for path in paths) / 1e6


def cases(root):
    for index, (name, (*_, other)) in enumerate(MODELS.items()):
        yield from ((name, text, root / f"{index}-{text[:3]}") for text in ("lora", other))


def reload_all(root):
    for name, _, folder in cases(root):
        model = petl.from_pretrained(MODELS[name][0], folder)
        save_file({"logits": logits(name, model)}, folder / "reloaded.safetensors")


def check_reloads(root):
    rows = []
    for name, text, folder in cases(root):
        model, start = pretrained(name), time.process_time()
        petl.attach(model, text)
        seconds, before = time.process_time() - start, logits(name, model)
        optimiser = torch.optim.AdamW(model.train().parameters(), lr=1e-3)
        model(**MODELS[name][2]).loss.backward()
        optimiser.step()
        petl.save(model, folder)
        rows.append((name, text, seconds, megabytes(*folder.iterdir()), before, logits(name, model), folder))
    subprocess.run([sys.executable, __file__, root], check=True)
    print(
        "| model | method | attach, s | tuning, MB | the step moved logits by | after reloading |\n" + "|---" * 6 + "|"
    )
    passed = True
    for name, text, seconds, size, before, after, folder in rows:
        moved = (after - before).abs().max()
        error = (load_file(folder / "reloaded.safetensors")["logits"] - after).abs().max()
        print(f"| {name} | {text} | {seconds:.2f} | {size:.2f} | {moved:.2g} | {error:.2g} |")
        passed &= bool(moved > 0 and error == 0)
    return passed


def train(folder, *callbacks, resume=None):
    hf.set_seed(0)
    petl.attach(model := pretrained(RESUMED), "lora:dropout=0.1")
    images = torch.randn(8, 3, 56, 56)
    data = [{"pixel_values": image, "labels": index % 2} for index, image in enumerate(images)]
    options = {"max_steps": 6, "save_steps": 3, "per_device_train_batch_size": 2, "learning_rate": 1e-3}
    arguments = hf.TrainingArguments(folder, use_cpu=True, disable_tqdm=True, **options)
    with redirect_stdout(StringIO()):
        hf.Trainer(model, arguments, train_dataset=data, callbacks=list(callbacks)).train(resume)
    return logits(RESUMED, model)


def check_trainer(root):
    alone, stopped = train(root / "alone"), train(root / "stopped", StopHalfway())
    error = (train(root / "stopped", resume=True) - alone).abs().max()
    checkpoint = root / "stopped" / "checkpoint-6"
    whole, tuning, optimiser = (megabytes(*checkpoint.glob(files)) for files in ("*", "model.*", "optimizer.pt"))
    print(f"\nTrainer on {RESUMED}: logits differ by {(stopped - alone).abs().max():.2g} stopped, {error:.2g} resumed.")
    print(f"A checkpoint is {whole:.2f} MB: the tuning {tuning:.2f} and the optimiser {optimiser:.2f}.")
    return error == 0 and whole < CHECKPOINT_LIMIT * tuning + optimiser


if __name__ == "__main__":
    torch.set_num_threads(1)
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    logging.basicConfig(format="%(message)s")
    if len(sys.argv) > 1:
        reload_all(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(not all([check_reloads(Path(scratch)), check_trainer(Path(scratch))]))
