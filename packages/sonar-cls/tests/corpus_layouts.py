"""Generated copies of the corpora's layouts, with their quirks."""

import csv
import hashlib
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sonar_cls.data.corpora.manifest import Entry, Manifest

SHARED = Path(__file__).resolve().parents[3].parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real data in ../shared")
SCENARIOS = ["inclusion_2000_exclusion_4000", "inclusion_3000_exclusion_5000", "inclusion_4000_exclusion_6000"]
VTUAD_CLASSES = ["background", "cargo", "passengership", "tanker", "tug"]


def write_sound(path, seconds=0.02, rate=8000, subtype="PCM_16", samples=None):
    """Noise that is unlike any other file's, unless `samples` are given."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if samples is None:
        samples = np.random.default_rng(zlib.crc32(bytes(path))).uniform(-0.3, 0.3, round(seconds * rate))
    with path.open("wb") as file:
        soundfile.write(file, samples, rate, subtype, format=path.suffix[1:].upper())
    return path


def write_sounds(root, *names):
    for name in names:
        write_sound(root / name)
    return root


def write_long_sound(path, seconds, rate=1000):
    """An 8-bit WAV that is mostly a hole in the file system, so that hours of it cost nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    size = round(seconds * rate)
    header = struct.pack("<4sI8sIHHIIHH4sI", b"RIFF", 36 + size, b"WAVEfmt ", 16, 1, 1, rate, rate, 1, 8, b"data", size)
    with path.open("wb") as file:
        file.write(header + hashlib.sha256(bytes(path)).digest())
        file.truncate(len(header) + size)


def manifest_of(rows, corpus="csv"):
    """A manifest with no files behind it, from rows of label, recording, vessel and optionally split."""
    entries = [
        Entry(f"/nowhere/{index}.wav", f"{index}.wav", label, recording, vessel, split=split[0] if split else None)
        for index, (label, recording, vessel, *split) in enumerate(rows)
    ]
    return Manifest(corpus, "/nowhere", tuple(entries))


def by_name(manifest, field):
    return {entry.name: getattr(entry, field) for entry in manifest.entries}


def paper_rows(corpus):
    with (SHARED / "paper-splits" / f"{corpus}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_folders(root):
    return write_sounds(root, *(f"{c}/{c}-site{s}/{n}.wav" for c in ("orca", "tug") for s in range(4) for n in (1, 2)))


def write_deepship(root, tanker="Tanker", passenger="Passengership"):
    for folder, stem in ((tanker, "tanker"), (passenger, "passengership")):
        lines = []
        for n in range(1, 9):
            write_sound(root / folder / f"201711{n:02}-{n}" / "004911.wav", subtype="FLOAT" if n % 4 else "PCM_24")
            lines.append(f"{n + 1},80,{stem.upper()} {n % 4} ,201711{n:02},004911,458,1583-1981,\r\n")
        (root / folder / f"{stem}-metafile").write_bytes("".join(lines).encode())
    return root


def write_shipsear(root, sorted_by_class=False, tilde="ñ"):
    names = {
        "A": ["15__10_07_13_radaUno", "28__19_07_13_Nuevo", "93__A__Draga_1", "94__A__Draga_2", "80__04_10_12_adri"],
        "C": [
            *("6__10_07_13_marDeCangas", "8__10_07_13_marDeOnza_Entra", "9__10_07_13_marDeOnza_Espera"),
            *("11__10_07_13_minhoUno", f"36__19_07_13_Mi{tilde}oUno_Sale", "17__10_07_13_visionSub"),
        ],
        "E": ["81__25_09_13_H3_corriente", "85__E__1L", "86__E__2M"],
    }
    for label, stems in names.items():
        for stem in stems:
            write_sound(root / (label if sorted_by_class else "") / f"{stem}.wav", rate=52734, subtype="PCM_24")
    return root


def write_vtuad(root, scenarios=SCENARIOS, doubled=False, sources=True):
    """Split by clip, as it is shipped: each of four vessels of a class is in every part and scenario."""
    for scenario in scenarios:
        for part in ("train", "validation", "test"):
            folder = root / scenario / (scenario if doubled else "") / part
            lines = [f",label,{'path' if sources else 'date'},MMSI,file_index"]
            for index in range(20):
                label = VTUAD_CLASSES[index // 4]
                write_sound(folder / "audio" / label / f"{index}.wav", seconds=0.002, rate=32000)
                mmsi = 0 if label == "background" else 316000000 + index
                lines.append(f"{index},{label},./vessel/{index}.wav,{mmsi}.0,{index}")
            (folder / f"metadata_{part}.csv").write_text("\n".join(lines))
    return root
