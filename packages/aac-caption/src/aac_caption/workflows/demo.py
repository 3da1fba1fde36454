"""The whole path on synthetic scenes: audio, a generic captioner, a domain's tuning, scores and examples."""

import logging
from pathlib import Path
from typing import Any

from audiofeat import EncoderSettings
from petl_methods import InputError
from petl_methods.experiment.commands import quoted
from petl_methods.experiment.files import differences, require_writable
from tabulate import tabulate

from aac_caption.corpora import read_corpus
from aac_caption.corpora.domains import load_domain
from aac_caption.corpora.scenes import make_scenes
from aac_caption.results.scores import results_text
from aac_caption.runs import PAGE, TUNINGS, as_config, run_folder
from aac_caption.settings import AdaptSettings, Architecture, Decoding, TrainSettings
from aac_caption.workflows.training import adapt, train

logger = logging.getLogger(__name__)
DOMAIN = "animals"
_FEWEST_SCENES, _MOST_SCENES = 48, 10_000
_EXAMPLES = 6


def demo(*, out: str | Path = "runs/caption-demo", encoder: str = "facebook/dinov2-small", scenes: int = 480) -> str:
    """Make synthetic sound scenes, train a small captioner on them, adapt it to a domain, and show the results.

    Args:
        out: The folder for the scenes and the runs. What is finished there is used again.
        encoder: A backbone's hub name or folder.
        scenes: How many to make, of two seconds each.
    """
    if not _FEWEST_SCENES <= scenes <= _MOST_SCENES:
        raise InputError(f"`scenes` must be from {_FEWEST_SCENES} to {_MOST_SCENES:,}, not {scenes}.")
    require_writable(out := Path(out))
    generic, tuning = run_folder(out / "generic"), run_folder(out / "generic" / TUNINGS / DOMAIN)
    data = make_scenes(out / "scenes", scenes)
    settings = TrainSettings.from_preset(
        "small",
        encoder=EncoderSettings(encoder, patch_stride=14),
        model=Architecture(width=64, decoder_layers=2),
        decoding=Decoding(min_tokens=5),
        epochs=6,
        batch_size=24,
        learning_rate=2e-3,
        weight_decay=0.1,
        mixup=0.0,
        masking=0.0,
    )
    if not generic.is_finished:
        logger.info("Training a generic captioner on synthetic scenes of animals and vehicles.")
        train(data, generic.path, settings, progress=True)
    elif differences(generic.record()["asked"], as_config(settings, data=data)):
        raise InputError(f"{out} holds a demo with other options. Choose another `out`.")
    if not tuning.is_finished:
        logger.info("Adapting it to the animals with LoRA.")
        changes: dict[str, Any] = {
            "domain": DOMAIN,
            "method": "lora:targets=all",
            "epochs": 8,
            "batch_size": 24,
            "learning_rate": 3e-3,
        }
        adapt(generic.path, data, tuning.path, AdaptSettings(**changes), progress=True)

    from aac_caption.inference.captioner import Captioner

    clips = load_domain(DOMAIN).inside(read_corpus(data).split("test")).clips[:_EXAMPLES]
    files = [str(clip.audio) for clip in clips]
    columns = {
        "file": [clip.name for clip in clips],
        "reference": [clip.captions[0] for clip in clips],
        "generic": Captioner(generic.path).caption(files),
        "adapted": Captioner(generic.path, tuning=DOMAIN).caption(files),
    }
    return "\n\n".join(
        [
            f"SYNTHETIC demo: a captioner was trained on {scenes:,} made-up scenes, and then adapted to the animals. "
            "Its scores say nothing about real recordings.",
            results_text(tuning.metrics()),
            tabulate(columns, "keys"),
            f"Open {tuning.path / PAGE} to hear both captioners, worst first.\n"
            f"Next, caption a file: aac-caption caption {quoted(generic.path)} {quoted(files[0])} --tuning {DOMAIN}",
        ]
    )
