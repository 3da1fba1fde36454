"""How like the examples a window is, against what is usual in the searched audio."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Against vectors of length about 1. It is large: only the few directions in which the audio varies most count less.
_PENALTY = 0.04
_SMALLEST_DEVIATION = 0.01


class Likeness:
    """A ridge of some examples against a (windows, features) sample of the audio, which may hold more of their kind."""

    def __init__(self, sample: Tensor) -> None:
        deviation = sample.std(dim=0, correction=0)
        self._mean = sample.mean(dim=0)
        self._deviation = deviation.clamp(min=max(_SMALLEST_DEVIATION * deviation.median().item(), 1e-5))
        standard = (sample - self._mean) / self._deviation
        covariance = standard.T @ standard / standard.numel()
        self._factor = torch.linalg.cholesky(covariance + _PENALTY * torch.eye(len(covariance)))

    def directions(self, vectors: Tensor) -> Tensor:
        """(windows, features) of length 1, or a window that is merely unusual would be like everything."""
        return F.normalize((vectors - self._mean) / self._deviation, dim=1)

    def weights(self, sought: Tensor, examples: Tensor) -> Tensor:
        """(labels, features) directions -> (features, labels), by which usual audio scores 0 and `examples` 1."""
        weights = torch.cholesky_solve(sought.T, self._factor)
        return weights / (weights * examples.T).sum(dim=0).clamp(min=1e-12)
