"""Loads every FOLDER/<model>/<tuning> onto a fresh backbone, and writes the logits beside it."""

import sys
from pathlib import Path

import petl_methods as petl
import torch
from safetensors.torch import save_file
from tiny_transformers import logits, tiny

if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[2]))
    for folder in Path(sys.argv[1]).glob("*/*"):
        model = tiny(folder.parent.name)
        petl.load(model, folder)
        with torch.no_grad():
            save_file({"logits": logits(folder.parent.name, model)}, folder / "logits.safetensors")
