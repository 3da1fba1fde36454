"""The corpus that `synthetic.simulate_vessels` writes: `<class>/<vessel>/<pass>.wav` beside a marker file."""

import json
from dataclasses import replace
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.corpora import folders
from sonar_cls.data.corpora.layout import Corpus, Listing
from sonar_cls.data.corpora.manifest import Manifest

MARKER = "simulated-vessels.json"
FORMAT_VERSION = 1


def seed_of(folder: Path) -> int:
    """The seed that a folder of simulated vessels was made with."""
    try:
        marker = json.loads((folder / MARKER).read_bytes())
        version, seed = int(marker["format_version"]), int(marker["seed"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / MARKER} is damaged. Delete {folder} and simulate the vessels again.") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} was made by a newer sonar-cls (format {version}). Upgrade, or delete the folder.")
    return seed


def read(listing: Listing) -> Manifest:
    note = f"The data is synthetic (simulated vessels, seed {seed_of(listing.root)}): scores say nothing of real ones."
    manifest = folders.read(replace(listing, subfolders="vessel"))
    return replace(manifest, notes=(note, *manifest.notes), synthetic=True)


CORPUS = Corpus("folders", lambda listing: (listing.root / MARKER).is_file(), read)
