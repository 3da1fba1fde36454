"""Which directions of a backbone's tokens are kept: those in which they vary most over a fixed set of synthetic sounds.

No recording takes part, so every run and every search on one backbone can read the same kept tokens.
"""

import numpy as np
import torch
from torch import Tensor

from sonar_cls.models.centres.tokeniser import Tokeniser

_BLOCKS = 8
# At 0.5 every direction would count alike, and faint ones would be mostly noise.
_WHITENING = 0.4
# Of the sample rate.
_LOWEST, _HIGHEST = 0.008, 0.45
# By the tokeniser's identity. A search asks for the same few again and again.
_fitted: dict[str, dict[str, Tensor]] = {}
_MOST_FITTED = 8


def fit_narrowing(tokeniser: Tokeniser) -> None:
    """Of one that is not tuned. On the CPU, in float32, so that it is the same everywhere."""
    if (identity := tokeniser.identity()) not in _fitted:
        if len(_fitted) >= _MOST_FITTED:
            _fitted.clear()
        _fitted[identity] = _narrowing(tokeniser)
    tokeniser.narrowing.load_state_dict(_fitted[identity])


@torch.no_grad()
def _narrowing(tokeniser: Tokeniser) -> dict[str, Tensor]:
    layout, training = tokeniser.layout, tokeniser.training
    is_coarse = layout.kept == 1
    blocks = (torch.from_numpy(_sounds(seed, layout.block)) for seed in range(1 if is_coarse else _BLOCKS))
    wide = torch.cat([tokeniser.cpu().eval().wide(tokeniser.prepared(block)) for block in blocks])
    tokeniser.train(training)
    rows = (wide - wide.mean(dim=0)).flatten(0, 1)
    deviations = rows.std(dim=0)
    deviations = deviations.clamp(min=0.01 * deviations.mean().item() + 1e-9)
    rows, shape = rows / deviations, tokeniser.narrowing.directions.shape
    directions = torch.from_numpy(np.random.RandomState(0).standard_normal(shape))
    if not is_coarse:  # A token for a whole chunk gives too few rows to learn from, so its directions stay random.
        variances, axes = torch.linalg.eigh((rows.T @ rows).double())
        variances, axes = variances[-shape[1] :].clamp(min=1e-5 * variances[-1].item()), axes[:, -shape[1] :]
        # Rounding can flip or swap the axes. Turned as near to fixed directions as they go, they are steady.
        left, _, right = torch.linalg.svd(axes.T @ directions)
        directions = axes * variances**-_WHITENING @ left @ right
    elif shape[0] == shape[1]:
        directions = torch.eye(shape[0])
    directions = directions.float() / (rows @ directions.float()).std().clamp(min=1e-9)
    return {"offsets": wide.mean(dim=0), "directions": directions / deviations[:, None]}


def _sounds(seed: int, samples: int) -> np.ndarray:
    """Coloured noise, with tones, sweeps, harmonic stacks and rough calls of many lengths and levels."""
    random, frequencies = np.random.RandomState(seed), np.fft.rfftfreq(samples) + 0.003  # Its stream never changes.
    bumps = np.interp(np.log(frequencies), np.linspace(-5.8, -0.68, 12), random.normal(0, 0.6, 12))
    colour = np.exp(bumps) * frequencies ** -random.uniform(0, 1)
    sound = np.fft.irfft(np.fft.rfft(random.normal(size=samples)) * colour, samples)
    sound /= sound.std()
    for _ in range(random.randint(20, 120)):
        length = min(int(np.exp(random.uniform(np.log(300), np.log(12000)))), samples - 1)
        bends = random.normal(0, random.uniform(0, 0.4), random.randint(2, 6))
        course = np.interp(np.linspace(0, 1, length), np.linspace(0, 1, len(bends)), bends)
        pitch = np.exp(random.uniform(np.log(_LOWEST), np.log(_HIGHEST)) + course)
        phase = np.cumsum(2 * np.pi * pitch + random.normal(size=length) * random.choice([0, 0, 0.1, 0.4]))
        partials = range(1, random.choice([2, 2, 4, 12]))
        call = sum(np.sin(each * phase) * (each * pitch < 0.5) * random.uniform(0.2, 1) for each in partials)
        start = random.randint(samples - length)
        sound[start : start + length] += call * np.hanning(length) ** 0.5 * np.exp(random.uniform(-2, 2))
    return (0.05 * sound).astype(np.float32)
