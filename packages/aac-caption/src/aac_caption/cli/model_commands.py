"""The commands that train and run captioners. Each imports what it needs when it runs, so that `--help` is quick."""

import json as json_format
from pathlib import Path
from typing import Any

from petl_methods import InputError
from petl_methods.experiment.files import Journal, is_first_process, require_free
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.study import folder_name

from aac_caption.corpora.domains import load_domain
from aac_caption.runs import TUNINGS, as_config, run_folder, tuned_run
from aac_caption.settings import AdaptSettings, TrainSettings


def train(
    data: str, *, out: str | None = None, test: bool = True, overwrite: bool = False, settings: TrainSettings
) -> None:
    """Train a captioner, test its best checkpoint, and save the run.

    Args:
        data: A folder of Clotho or AudioCaps, or a CSV with file_name and caption.
        out: The run folder; by default runs/DATA-seedN. An unfinished run there is resumed.
        test: False leaves the test split unseen, for tuning settings. evaluate scores it later.
        overwrite: Replace the run that is there, and the tunings inside it.
    """
    folder = run_folder(out or Path("runs") / folder_name(f"{Path(data).resolve().stem}-seed{settings.seed}"))
    folder.check_free(as_config(settings, data=data), overwrite)
    from aac_caption.training import starts

    _report(starts.train(data, folder.path, settings, test=test, overwrite=overwrite, progress=True), folder.path)


def adapt(
    run: str, data: str, *, out: str | None = None, test: bool = True, overwrite: bool = False, settings: AdaptSettings
) -> None:
    """Continue a run on a domain or another corpus, and score it before and after.

    Args:
        run: The folder of a finished run. It stays as it is.
        data: A folder of Clotho or AudioCaps, or a CSV with file_name and caption.
        out: The new run's folder; by default RUN/tunings/NAME, after the domain or else the corpus.
        test: False leaves the test split unseen, for tuning settings. evaluate scores it later.
        overwrite: Replace the run that is in that folder.
    """
    name = load_domain(settings.domain).name if settings.domain else Path(data).resolve().stem
    folder = run_folder(out or tuned_run(run, None) / TUNINGS / folder_name(name))
    from aac_caption.training import starts

    _report(starts.adapt(run, data, folder.path, settings, test=test, overwrite=overwrite, progress=True), folder.path)


def _report(metrics: dict[str, Any], folder: Path) -> None:
    from aac_caption.training.terminal import results_text

    if is_first_process():
        print(f"{results_text(metrics)}\nThe run is in {folder}.")


def caption(
    run: str,
    *paths: str,
    out: str | None = None,
    tuning: str | None = None,
    token: str | None = None,
    encoder: str | None = None,
    decoding: dict[str, Any] | None = None,
    overwrite: bool = False,
    hardware: Hardware = Hardware(),  # noqa: B008
) -> None:
    """Caption audio files of any length.

    Args:
        run: The folder of a finished run.
        paths: Files, or folders of them. A run on precomputed embeddings reads .npy files.
        out: Write a DCASE CSV, with file_name and caption_predicted, in place of the terminal. Repeat an
            interrupted command to go on.
        tuning: A domain's tuning: its name in RUN/tunings, or its folder.
        token: For a run with control tokens: the corpus or domain whose style to use.
        encoder: Where the run's encoder, or its folder of precomputed embeddings, is now.
        decoding: Changes to the run's beam search, as in --decoding.beams 2.
        overwrite: Replace that CSV if it exists.
        hardware: Only the accelerator applies.
    """
    asked = {"run": run_folder(tuned_run(run, tuning)).identity(), "token": token, "decoding": str(decoding)}
    journal = Journal([Path(out)], asked, overwrite) if out else None
    from aac_caption.inference.captioner import Captioner
    from aac_caption.inference.user_files import caption_files, caption_to_table, named_files

    captioner = Captioner(run, tuning=tuning, token=token, encoder=encoder, decoding=decoding, hardware=hardware)
    files, captioned = named_files(paths, captioner.reads_embeddings), 0
    if out and journal:
        captioned = caption_to_table(captioner, files, Path(out), journal)
        print(f"{captioned:,} of {len(files):,} captions are in {out}.")
    else:
        for name, text in caption_files(captioner, files):
            captioned += 1
            print(f"{name if name.isprintable() else ascii(name)}: {text}")
    if captioned < len(files):
        raise InputError(f"{len(files) - captioned:,} of {len(files):,} files could not be read.")


def evaluate(
    run: str,
    data: str,
    *,
    split: str = "test",
    audio: str | None = None,
    domain: str | None = None,
    metrics: str = "fast",
    shuffle: bool = False,
    out: str | None = None,
    tuning: str | None = None,
    token: str | None = None,
    encoder: str | None = None,
    decoding: dict[str, Any] | None = None,
    overwrite: bool = False,
    json: bool = False,
    hardware: Hardware = Hardware(),  # noqa: B008
) -> None:
    """Caption one split of a corpus with a run, and score it.

    Args:
        run: The folder of a finished run.
        data: A folder of Clotho or AudioCaps, or a CSV with file_name and caption.
        split: train, validation or test (Clotho's evaluation).
        audio: The folder of the audio, if it is not beside the captions.
        domain: Also score inside and outside this domain.
        metrics: Names joined by commas, "fast" for those that need no tools, or "all".
        shuffle: Give each clip another clip's embeddings: a control that shows how much the model listens.
        out: Write the captions to this DCASE CSV.
        tuning: A domain's tuning: its name in RUN/tunings, or its folder.
        token: For a run with control tokens: the one for every clip. By default each clip's corpus or domain.
        encoder: Where the run's encoder, or its folder of precomputed embeddings, is now.
        decoding: Changes to the run's beam search, as in --decoding.beams 2.
        overwrite: Replace that CSV if it exists.
        json: Print JSON.
        hardware: Only the accelerator applies.
    """
    if out:
        require_free([Path(out)], overwrite)
    tuned_run(run, tuning)
    from aac_caption.inference.captioner import Captioner
    from aac_caption.training.evaluation import write_captions
    from aac_caption.training.terminal import scores_text

    captioner = Captioner(run, tuning=tuning, token=token, encoder=encoder, decoding=decoding, hardware=hardware)
    captions, scores = captioner.evaluate(
        data, split=split, audio=audio, domain=domain, metrics=metrics, shuffle=shuffle, progress=True
    )
    if out:
        write_captions(Path(out), captions, captions.values())
    print(json_format.dumps(scores, indent=2) if json else "\n".join([*scores["notes"], scores_text(scores)]))


def study(
    plan: str,
    data: str,
    *,
    other: str | None = None,
    out: str | None = None,
    set: dict[str, Any] | None = None,
    adapt: dict[str, Any] | None = None,
    metrics: str = "fast",
    report_only: bool = False,
) -> None:
    """Compare captioners over seeds, and write a report. Repeat the command to resume, or to add a worker.

    Args:
        plan: A YAML file, or a shipped study: modules, depths, tokenizers, transfer, domains or mixing.
        data: The corpus that every method is tested on.
        other: The second corpus, for a plan that names OTHER: AudioCaps in transfer and mixing.
        out: The study's folder; by default runs/DATA-PLAN.
        set: Any option of train, for every run from scratch, as in --set.preset default --set.epochs 10.
        adapt: Any option of adapt, for every run that continues another.
        metrics: The report's: names joined by commas, "fast" for those that need no tools, or "all".
        report_only: Train nothing, and report on the methods whose runs are all finished.
    """
    from aac_caption.study.running import run_study

    folder = out or Path("runs") / folder_name(f"{Path(data).resolve().stem}-{Path(plan).stem}")
    options: dict[str, Any] = {"other": other, "overrides": set, "adapt_overrides": adapt, "metrics": metrics}
    outcome = run_study(plan, data, folder, **options, report_only=report_only, progress=True)
    print(f"\n{outcome.summary}\n\nThe report is {outcome.page}, with its tables beside it as CSV and Markdown.")
    if outcome.failures:
        raise InputError(f"{len(outcome.failures):,} of the runs failed. Repeat the command to try again.")


def demo(*, out: str = "runs/caption-demo", encoder: str = "facebook/dinov2-small", scenes: int = 480) -> None:
    """Make synthetic sound scenes, train a small captioner on them, adapt it to a domain, and show the results.

    Args:
        out: The folder for the scenes and the runs. What is finished there is used again.
        encoder: A backbone's hub name or folder.
        scenes: How many to make, of two seconds each.
    """
    from aac_caption.demo.running import run_demo

    print(run_demo(Path(out), encoder, scenes))
