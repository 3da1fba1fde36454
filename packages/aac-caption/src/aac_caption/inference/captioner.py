"""Captioning files with a finished run."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import audiofeat
import numpy as np
from petl_methods import InputError
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.settings import build_settings
from petl_methods.experiment.training import Placement
from torch import Tensor

from aac_caption.corpora import read_corpus
from aac_caption.corpora.domains import load_domain
from aac_caption.model.caption_model import CaptionModel
from aac_caption.runs import absolute, tuned_run
from aac_caption.settings import Decoding
from aac_caption.training.evaluation import caption_examples, clips_at_once, scores_by_part
from aac_caption.training.examples import domain_token, embedded, with_files


class Captioner:
    """`Captioner("runs/clotho", tuning="animals")("dog.wav")` is that file's caption.

    Args:
        run: The folder of a finished run, trained or adapted.
        tuning: The name of a tuning in `run`/tunings, or an adapted run's folder.
        token: For a run with control tokens: the corpus or domain whose style to use.
        encoder: Where the run's encoder is now, or its folder of precomputed embeddings, if that has moved.
        decoding: Changes to the run's `Decoding`, such as {"beams": 2}.
        hardware: Only the accelerator applies. Captioning is always in fp32.
    """

    def __init__(
        self,
        run: str | Path,
        *,
        tuning: str | Path | None = None,
        token: str | None = None,
        encoder: str | Path | None = None,
        decoding: dict[str, Any] | None = None,
        hardware: Hardware | None = None,
    ) -> None:
        self._placement = replace(Placement.of(hardware or Hardware()), bf16=False)
        model = CaptionModel.load(tuned_run(run, tuning))
        search = build_settings(Decoding, asdict(model.decoding), decoding or {})
        moved: dict[str, Any] = {"folder" if model.encoder.folder else "name": absolute(encoder)} if encoder else {}
        self._model = replace(model, encoder=replace(model.encoder, **moved), decoding=search)
        self._model.start_id(token)
        self._token = token
        self._encoder: audiofeat.Encoder | None = None

    @property
    def reads_embeddings(self) -> bool:
        """Whether the run was trained on precomputed embeddings, and so reads `.npy` files and not audio."""
        return self._model.encoder.folder is not None

    def _load_encoder(self, first: Path) -> audiofeat.Encoder:
        settings = self._model.encoder
        if settings.folder and not Path(settings.folder).is_dir() and first.suffix == ".npy":
            settings = replace(settings, folder=str(first.parent))  # Files that are named outright need no folder.
        try:
            encoder = audiofeat.load_encoder(settings, device=self._placement.device)
        except audiofeat.AudioError as error:
            raise InputError(f"{str(error).rstrip('.')}. If it has moved, give its place with --encoder.") from error
        self._model.check_encoder(encoder.width, encoder.identity)
        return encoder

    def __call__(self, path: str | Path) -> str:
        """The caption of one file, of any length."""
        return self.caption([path])[0]

    def caption(self, paths: Sequence[str | Path]) -> list[str]:
        """A caption for each file. The first that cannot be read raises its `AudioError`."""
        captions = []
        for result in self.stream(paths):
            if isinstance(result, audiofeat.AudioError):
                raise result
            captions.append(result)
        return captions

    def stream(self, paths: Sequence[str | Path]) -> Iterator[str | audiofeat.AudioError]:
        """For each file in turn, its caption or why it cannot be read."""
        if isinstance(paths, str):
            raise InputError("give a list of files, or call the captioner itself with one.")
        size = clips_at_once(self._model.decoding, self._placement.device)
        for start in range(0, len(paths), size):
            results = [self._embed(path) for path in paths[start : start + size]]
            readable = [result for result in results if isinstance(result, Tensor)]
            with self._placement.evaluating(self._model.network):
                captions = iter(self._model.captions(readable, [self._token] * len(readable)) if readable else [])
            yield from (next(captions) if isinstance(result, Tensor) else result for result in results)

    def _embed(self, path: str | Path) -> Tensor | audiofeat.AudioError:
        encoder = self._encoder = self._encoder or self._load_encoder(Path(path))
        try:
            return encoder.embed_source(encoder.sources([path])[0])
        except audiofeat.AudioError as error:
            return error

    def evaluate(
        self,
        data: str | Path,
        *,
        split: str = "test",
        audio: str | None = None,
        domain: str | None = None,
        metrics: str = "fast",
        shuffle: bool = False,
        progress: bool = False,
    ) -> tuple[dict[str, str], dict[str, Any]]:
        """The caption of each clip of a corpus's split by name, and scores like the `test` of a run's metrics.

        `shuffle` gives every clip another clip's embeddings, which shows how much of a score is owed to listening.
        """
        model, chosen = self._model, load_domain(domain) if domain else None
        corpus = read_corpus(data, audio=False if self.reads_embeddings else audio or True).split(split)
        clips, notes = with_files(corpus, model.encoder)
        if chosen:
            chosen.inside(clips)
        marked = chosen if chosen and chosen.name.lower() in model.tokens else None
        own = corpus.name.lower() if corpus.name.lower() in model.tokens else None
        examples = embedded(
            clips,
            model.encoder,
            lambda clip: self._token or domain_token(marked, clip) or own,
            progress=progress,
            device=self._placement.device,
        )
        model.check_encoder(examples[0].store.width, examples[0].store.identity)
        if shuffle:
            order = np.random.default_rng(0).permutation(len(examples))
            # Each clip takes the next one's in a random ring, so none keeps its own.
            others = dict(zip(order, np.roll(order, 1), strict=True))
            examples = [replace(each, row=int(others[each.row])) for each in examples]
        with self._placement.evaluating(model.network):
            captions = caption_examples(model, examples)
        scores = scores_by_part(captions, clips.clips, chosen, metrics)
        return {clip.name: text for clip, text in zip(clips, captions, strict=True)}, scores | {"notes": notes}
