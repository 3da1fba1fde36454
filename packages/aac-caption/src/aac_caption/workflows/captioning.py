"""Captioning the files that a user names, to the terminal, a table or a page."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from audiofeat import find_audio, is_audio
from petl_methods import InputError
from petl_methods.experiment.files import Journal, RunFolder, claim, differences
from petl_methods.experiment.hardware import Hardware

from aac_caption.corpora import audio_files, read_corpus, tables_of
from aac_caption.corpora.manifest import Manifest
from aac_caption.inference.user_files import named_files
from aac_caption.results.timelines import check_timeline_file
from aac_caption.runs import PRETRAINED, base_of, is_model, name_of, opened, reads_embeddings
from aac_caption.settings import WINDOW_SECONDS, check_decoding, check_n_best

logger = logging.getLogger(__name__)


def caption(
    run: str,
    paths: Sequence[str] = (),
    *,
    out: str | None = None,
    window_seconds: float | None = None,
    n_best: int | None = None,
    page: str | None = None,
    references: str | None = None,
    tuning: str | None = None,
    token: str | None = None,
    encoder: str | None = None,
    decoding: dict[str, Any] | None = None,
    overwrite: bool = False,
    hardware: Hardware | None = None,
) -> Iterator[str]:
    """Caption audio files of any length, with your run or a pretrained captioner.

    It yields the lines to show as they come, so nothing is done until they are read.

    Args:
        run: The folder of a finished run, or a Whisper captioner's hub name or folder. Leave it out for the default.
        paths: Files, or folders of them. A run on precomputed embeddings reads .npy files.
        out: Write a DCASE CSV, with file_name and caption_predicted, in place of the terminal. Repeat an
            interrupted command to go on. With times, a .vtt is WebVTT and a .txt is Audacity labels.
        window_seconds: Caption each window of this length, and give the times. By default only long files get
            windows, as long as the training clips. 0 gives any file one caption.
        n_best: Give up to this many different captions of each file, with their scores.
        page: Also write this HTML file, which plays the audio beside the captions, before and after adapting.
        references: A corpus with these files' own captions, for the page to show and to rank by, worst first.
        tuning: A domain's tuning: its name in RUN/tunings, or its folder.
        token: For a run with control tokens: the corpus or domain whose style to use.
        encoder: Where the run's encoder, or its folder of precomputed embeddings, is now.
        decoding: Changes to the run's beam search, such as its beams or draws.
        overwrite: Replace those files if they exist.
    """
    if _is_recordings(run):
        run, paths = PRETRAINED, [run, *paths]
    folder = opened(run, tuning)
    if not paths:
        raise InputError(f"name the recordings that {run} should caption, as files or folders.")
    check_decoding(decoding or {})
    if n_best is not None:
        check_n_best(n_best)
    is_webvtt = Path(out or "").suffix.lower() == ".vtt"
    if is_webvtt and (window_seconds == 0 or n_best or references or reads_embeddings(folder)):
        raise InputError("WebVTT needs captions of windows, with their times. Name a .csv as `out`.")
    if window_seconds:
        _check_windows(window_seconds, n_best, folder)
    if page and out and Path(page).resolve() == Path(out).resolve():
        raise InputError("`page` and `out` name the same file. Change one.")
    if references and window_seconds:
        raise InputError("`references` describe whole files. Leave out them or `window_seconds`.")
    corpus = _references(references) if references else None
    files, journal = named_files(paths, folder, corpus), None
    base = _adapted_run(folder) if page else None
    inputs = [
        *files.values(),
        *folder.files(),
        *opened(run).files(),
        *(tables_of(references) if references else ()),
    ]
    if out:
        with claim(out, overwrite=True, inputs=inputs):
            pass
        extras = "".join(
            f", {name} {value}" for name, value in (("window_seconds", window_seconds), ("n_best", n_best)) if value
        )
        asked: dict[str, Any] = {
            "run": folder,
            "token": token,
            "decoding": f"{decoding}{extras}",
            "whole": window_seconds == 0,
        }
        asked["bf16"] = hardware is not None and hardware.precision == "bf16"
        journal = Journal(Path(out), asked, overwrite, list(files.values()))
    with claim(page, overwrite=overwrite, inputs=inputs, setting="page"):
        from aac_caption.inference.caption_jobs import CaptionJob, is_unfamiliar
        from aac_caption.inference.captioner import Captioner

        captioner = Captioner(run, tuning=tuning, token=token, encoder=encoder, decoding=decoding, hardware=hardware)
        if window_seconds and window_seconds > (most := captioner._model.network.most_seconds):
            raise InputError(f"Whisper hears at most {int(most)} s at once. Lower `window_seconds`.")
        if not captioner.marks_unfamiliar:
            logger.info("This model has no summary of its training audio, so it cannot mark unfamiliar sounds.")
        timed = set(files) if window_seconds or is_webvtt else set()
        if not timed and window_seconds is None and not (references or n_best):
            timed = {name for name, file in files.items() if captioner._is_long(file)}
            if timed:
                message = "%d file(s) are far longer than the training clips, so each %.3g s of them gets a caption."
                logger.info(message, len(timed), captioner._clip_seconds)
        if out and timed:
            check_timeline_file(Path(out), len(files))
        job, results = CaptionJob(captioner, files, timed, 0 if references else window_seconds, n_best), {}
        if out and journal:
            results = job.to_file(Path(out), journal)
            yield f"The captions of {len(results):,} of {len(files):,} files are in {out}."
        else:
            for name, result in job.results(list(files)):
                results[name] = result
                yield from job.lines(name, result)
        if unfamiliar := sum(map(is_unfamiliar, results.values())):
            logger.info("%d file(s) hold sound unlike the training audio. Treat those captions as guesses.", unfamiliar)
        if page:
            before = Captioner(base, encoder=encoder, decoding=decoding, hardware=hardware) if base else None
            job.write_page(Path(page), results, corpus, before)
            yield f"Next, open {page} to hear each clip beside its caption."
        elif results:
            logger.info("Next, check the captions by ear: `page` writes a web page that plays each beside its audio.")
    if len(results) < len(files):
        raise InputError(f"{len(files) - len(results):,} of {len(files):,} files could not be read.")


def _is_recordings(first: str) -> bool:
    """Whether the run was left out. A run with a slip in its name must not pass for audio."""
    path = Path(first).expanduser()
    if is_model(first):
        return False
    return bool(find_audio(path)) if path.is_dir() else is_audio(path)


def _check_windows(seconds: float, n_best: int | None, run: RunFolder) -> None:
    if not WINDOW_SECONDS[0] <= seconds <= WINDOW_SECONDS[1]:
        raise InputError(f"`window_seconds` must be 0, or from 0.1 to 600, not {seconds}.")
    if n_best:
        raise InputError("`n_best` is for whole files. Leave out it or `window_seconds`.")
    if reads_embeddings(run):
        raise InputError(f"{run.path} reads precomputed embeddings, which have no times. Leave out `window_seconds`.")


def _references(path: str) -> Manifest:
    """With the audio that lies beside them, which is all that a page can play of precomputed embeddings."""
    corpus, audio = read_corpus(path, audio=False), audio_files(path)
    return replace(corpus, clips=tuple(replace(clip, audio=audio.get(clip.key)) for clip in corpus if clip.captions))


def _adapted_run(run: RunFolder) -> str | None:
    """The model that this run continues, if it is still there with the same weights."""
    if "run" not in (config := run.config()):
        return None
    with suppress(InputError):
        base = base_of(run) or opened(config["run"])
        return None if differences(run.record()["inputs"], {"run": base}) else name_of(base)
    return None
