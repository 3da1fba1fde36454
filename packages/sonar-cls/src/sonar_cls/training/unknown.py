"""Teaching a trained classifier which sounds to call unknown, and how often it says so of its test part."""

from collections.abc import Iterator

import audiofeat
import numpy as np
import torch
from petl_methods.readouts import MOST_ITEMS, Head, fit_familiarities, fit_ridge
from torch import Tensor

from sonar_cls.models.familiarity import PlainSpectrum, Unfamiliarity
from sonar_cls.training.folds import cross_validation, fair_sample
from sonar_cls.training.labelling import Labelling

# Each fold's model lacks a share of the groups, which puts the cut a little too far out. More folds, less so.
_FOLDS = 10
_NOISES, _NOISE_PENALTY = 64, 0.1
_MOST_TESTED = 500


def fit_unknown(labelling: Labelling, shape: audiofeat.FeatureSettings, seed: int) -> tuple[Unfamiliarity, float]:
    """From a fair sample of the train and validation parts. Also the share of test segments that it calls unknown."""
    segments, parts = labelling.segments, labelling.rows
    rows = np.union1d(parts["train"], parts["validation"])
    rows = rows[fair_sample(segments, rows, MOST_ITEMS)[0]]
    folds, _ = cross_validation(segments, rows, seed, _FOLDS)
    vectors, spectra = _views(labelling, rows, shape)
    untrained = None if labelling.is_frozen else np.isin(rows, parts["validation"])
    by_embedding, by_spectrum = fit_familiarities([vectors, spectra], folds, untrained)
    noise = _noise_test(vectors, segments.targets[rows], folds, _embedded_noise(labelling, shape, len(rows)))
    unfamiliarity = Unfamiliarity(by_embedding, by_spectrum, noise)
    tested = parts["test"][:: -(-len(parts["test"]) // _MOST_TESTED)]
    return unfamiliarity, (unfamiliarity(*_views(labelling, tested, shape)) > 1).double().mean().item()


@torch.no_grad()
def _views(labelling: Labelling, rows: np.ndarray, shape: audiofeat.FeatureSettings) -> tuple[Tensor, Tensor]:
    device = labelling.placement.device
    spectrum = PlainSpectrum(labelling.model).to(device)
    waveforms = (next(audiofeat.stream_segments(clip, shape))[1] for clip in labelling.segments.subset(rows).as_clips())
    spectra = [spectrum(torch.tensor(each, device=device)[None]).cpu() for each in waveforms]
    return labelling.through(rows, lambda vectors: vectors), torch.cat(spectra)


def _embedded_noise(labelling: Labelling, shape: audiofeat.FeatureSettings, most: int) -> Tensor:
    model, placement, length = labelling.model, labelling.placement, shape.segment_samples
    with placement.evaluating(model):
        noises = (torch.from_numpy(each).to(placement.device) for each in _noises(shape, min(_NOISES, max(16, most))))
        return torch.cat([model.embed_windows(each, length, length).float().cpu() for each in noises])


def _noises(shape: audiofeat.FeatureSettings, count: int) -> Iterator[np.ndarray]:
    """Gaussian noise of many smooth spectra, some of it swelling slowly, in the band that the model hears."""
    random, length, rate = np.random.default_rng(0), shape.segment_samples, shape.sample_rate
    octaves = np.log2(2 * np.fft.rfftfreq(length).clip(min=2**-11))
    for _ in range(count):
        decibels = np.interp(
            octaves, range(-10, 1), random.normal(random.uniform(-7, 2), random.uniform(0, 5), 11).cumsum()
        )
        swell = np.interp(np.linspace(0, 5, length), range(6), random.normal(0, random.uniform(0, 1.5), 6))
        noise = np.fft.irfft(np.fft.rfft(random.normal(size=length)) * 10 ** (decibels / 20), length) * 10 ** (
            swell / 20
        )
        yield audiofeat.mono_samples(0.05 * noise / noise.std(), rate, rate, None, shape.source_rate)


@torch.no_grad()
def _noise_test(vectors: Tensor, targets: Tensor, folds: np.ndarray, noise: Tensor) -> Head:
    """Above 1 where a segment is nearer to noise than to the classes. A class like noise lifts the bar."""
    both, is_noise = torch.cat([vectors, noise]), torch.arange(len(vectors) + len(noise)) >= len(vectors)
    folds = np.r_[folds, np.arange(len(noise)) % (folds.max() + 1)]
    ridge = fit_ridge(both.__getitem__, is_noise[:, None].float(), folds, np.ones(len(both), bool), _NOISE_PENALTY)
    of_classes = (ridge.scores[~is_noise, 0][own] for own in targets.bool().T if own.any())
    cut = max(0.5, *(scores.quantile(0.95).item() for scores in of_classes))
    for weights in ridge.head.parameters():
        weights.div_(cut)
    return ridge.head
