"""The command that captions files."""

from pathlib import Path
from typing import Any

from petl_methods import InputError
from petl_methods.experiment.files import Journal
from petl_methods.experiment.hardware import Hardware

from aac_caption.runs import run_folder, tuned_run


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
