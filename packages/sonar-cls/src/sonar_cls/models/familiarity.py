"""What a classifier keeps of its training audio, by which it answers "unknown"."""

from pathlib import Path

import audiofeat
import torch
from petl_methods import InputError
from petl_methods.experiment.files import replacing
from petl_methods.readouts import POOLINGS, Familiarity, Head, pooled
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from sonar_cls.models.networks import Network
from sonar_cls.models.token_network import TokenNetwork
from sonar_cls.settings import NO_BACKBONE

FORMAT_VERSION = 1
_BANDS_KEPT = 0.95


class PlainSpectrum(nn.Module):
    """Waveforms (batch, samples) -> the statistics of each band, whatever the gain.

    A network, once tuned above all, can lose what does not tell its classes apart.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        # Only a token network's own front end knows the band that it hears.
        self.own = network.prepare if isinstance(network, TokenNetwork) else None
        self.plain = audiofeat.load_backbone(NO_BACKBONE)

    def forward(self, waveforms: Tensor) -> Tensor:
        with torch.autocast(waveforms.device.type, enabled=False):
            waveforms = waveforms - waveforms.mean(dim=1, keepdim=True)
            if self.own is not None:
                bands = self.own(0.1 * waveforms / (waveforms.square().mean(dim=1, keepdim=True) + 1e-20).sqrt())
            else:
                lacking = max(0, int(self.plain.lengths[0]) - waveforms.shape[1])
                bands = self.plain.prepare(nn.functional.pad(waveforms, (0, lacking)), level="ignore")
            # The highest bands show how a file was resampled, and not what it holds.
            return pooled([bands[:, : round(_BANDS_KEPT * bands.shape[1])].mT], list(POOLINGS))


class Unfamiliarity(nn.Module):
    """Segments' embeddings and plain spectra -> (batch,), where above 1 is unknown.

    Steady noise has a test of its own: it can lie amid the training sounds, and it is most of what a recorder hears.
    """

    def __init__(self, embeddings: Familiarity, spectra: Familiarity, noise: Head) -> None:
        super().__init__()
        self.embeddings, self.spectra, self.noise = embeddings, spectra, noise

    def forward(self, vectors: Tensor, spectra: Tensor) -> Tensor:
        return (self.embeddings(vectors) * self.spectra(spectra)).sqrt().maximum(self.noise(vectors)[:, 0])

    def save(self, path: Path) -> None:
        with replacing(path) as temporary:
            temporary.write_bytes(save(self.state_dict(), {"format_version": str(FORMAT_VERSION)}))

    @classmethod
    def load(cls, path: Path) -> "Unfamiliarity":
        parts: dict[str, dict[str, Tensor]] = {"embeddings": {}, "spectra": {}, "noise": {}}
        try:
            with safe_open(path, "pt") as file:
                if int(file.metadata()["format_version"]) <= FORMAT_VERSION:
                    for part, name in (key.split(".") for key in list(file.keys())):
                        parts[part][name] = file.get_tensor(f"{part}.{name}")
                    (noise := Head(*parts["noise"]["weight"].shape)).load_state_dict(parts["noise"])
                    return cls(Familiarity(**parts["embeddings"]), Familiarity(**parts["spectra"]), noise)
        except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is missing or damaged. Copy the run again, or train it again.") from error
        raise InputError(f"{path} was written by a newer version. Upgrade sonar-cls.")
