"""The commands that score a run or a file of captions, and fetch their tools."""

import json as json_format
from pathlib import Path
from typing import Any

from petl_methods import InputError
from petl_methods.experiment.files import claim
from petl_methods.experiment.hardware import Hardware

from aac_caption.corpora import tables_of
from aac_caption.metrics.scoring import metric_names
from aac_caption.runs import run_folder, tuned_run
from aac_caption.settings import check_decoding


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
        audio: The folder of the audio, if it is neither beside the captions nor where the run had it.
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
    folder = run_folder(tuned_run(run, tuning))
    metric_names(metrics)
    check_decoding(decoding or {})
    with claim(out, overwrite=overwrite, inputs=[*tables_of(data), *folder.files(), *run_folder(run).files(), domain]):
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


def score(
    candidates: str,
    *,
    references: str,
    baseline: str | None = None,
    split: str | None = None,
    domain: str | None = None,
    external: bool = False,
    metrics: str = "all",
    allow_missing: bool = False,
    per_clip: str | None = None,
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Score a system's captions against references, or against a second system.

    Args:
        candidates: A CSV with file_name and caption_predicted.
        references: A caption CSV of Clotho or AudioCaps, a plain one, or a corpus folder.
        baseline: A second system's CSV. Adds the differences from it, with a paired test.
        split: The split to score, if the references have several. By default the test split (Clotho's evaluation).
        domain: Score only this domain: animals, vehicles, a file of keywords, or a list like water=rain,river.
        external: Score the clips outside the domain instead.
        metrics: Names joined by commas, "fast" for those that need no tools, or "all" for every one that is ready.
        allow_missing: Leave out clips that have no candidate, and say how many.
        per_clip: Write each clip's scores to this CSV.
        overwrite: Replace that CSV if it exists.
        json: Print JSON.
    """
    from aac_caption import load_domain, read_corpus
    from aac_caption.metrics.scorecard import score_files

    names = metric_names(metrics)
    if external and not domain:
        raise InputError("--external needs --domain, to say what the clips are outside of.")
    corpus = read_corpus(references, audio=False)
    clips = wanted = corpus.split(split or (corpus.splits[0] if len(corpus.splits) == 1 else "test"))
    if not clips.clips[0].captions:
        raise InputError(f'The captions of the "{split}" clips are not published. Score another split.')
    if domain:
        wanted = load_domain(domain).part(clips, external=external)
    with claim(
        per_clip, overwrite=overwrite, inputs=[candidates, baseline, domain, *tables_of(references)], setting="per_clip"
    ):
        card = score_files(
            Path(candidates),
            Path(baseline) if baseline else None,
            clips,
            wanted,
            metrics=metrics,
            allow_missing=allow_missing,
        )
        print(json_format.dumps(card.as_json(), indent=2) if json else card.as_text())
        if per_clip:
            card.write_per_clip(Path(per_clip))
    if card.unavailable and metrics.lower() not in ("all", "fast"):
        raise InputError(f"{len(card.unavailable)} of the {len(names)} metrics asked for could not be computed.")


def fetch(*, metrics: str = "all", source: str | None = None, check: bool = False) -> None:
    """Fetch the tools of METEOR, SPICE and FENSE, check their hashes, and say what is ready.

    Args:
        metrics: Fetch only for these, joined by commas.
        source: Take the files from anywhere under this folder, and download nothing.
        check: Only say what is ready.
    """
    from aac_caption import fetch_tools, unavailable_metrics
    from aac_caption.metrics.scorecard import describe_unavailable
    from aac_caption.metrics.tools import tools_folder

    unavailable = unavailable_metrics(metrics) if check else fetch_tools(metrics, source)
    ready = [name for name in metric_names(metrics) if name not in unavailable]
    print(f"tools folder: {tools_folder()}\nready: {', '.join(ready) or 'none'}")
    if unavailable:
        print(describe_unavailable(unavailable))
        raise SystemExit(1)
