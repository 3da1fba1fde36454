"""Make stand-ins for audio embeddings, for machines that have the captions but neither the audio nor PaSST.

    python stand_in_embeddings.py CLOTHO OUT [--audiocaps AUDIOCAPS]

A clip becomes a row of 384 numbers for each of its tags, as all-MiniLM-L6-v2 embeds them. Clotho's tags are the five
words that a PANNs tagger predicted from the audio (CLOTHO/predicted_keywords.csv: split, file_name,
predicted_keywords). AudioCaps's are AudioSet's labels (AUDIOCAPS/audioset_labels.csv: split, youtube_id, labels).
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from petl_methods.experiment.files.tables import read_table
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@torch.no_grad()
def embed_tags(tags: list[str]) -> dict[str, np.ndarray]:
    inputs = AutoTokenizer.from_pretrained(MODEL)(tags, padding=True, return_tensors="pt")
    tokens = AutoModel.from_pretrained(MODEL)(**inputs).last_hidden_state
    pooled = (tokens * inputs["attention_mask"][..., None]).sum(1)
    return dict(zip(tags, torch.nn.functional.normalize(pooled).numpy(), strict=True))


def write_corpus(table: Path, name_column: str, tag_column: str, separator: str, out: Path) -> None:
    rows = read_table(table, ["split", name_column, tag_column]).rows
    vectors = embed_tags(sorted({tag for row in rows for tag in row[tag_column].split(separator)}))
    for row in rows:
        (out / row["split"]).mkdir(parents=True, exist_ok=True)
        embeddings = np.stack([vectors[tag] for tag in row[tag_column].split(separator)])
        np.save(out / row["split"] / f"{row[name_column]}.npy", embeddings)
    print(f"{len(rows):,} clips with {len(vectors)} distinct tags in {out}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clotho", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--audiocaps", type=Path)
    args = parser.parse_args()
    write_corpus(args.clotho / "predicted_keywords.csv", "file_name", "predicted_keywords", ";", args.out / "clotho")
    if args.audiocaps:
        write_corpus(args.audiocaps / "audioset_labels.csv", "youtube_id", "labels", "|", args.out / "audiocaps")
