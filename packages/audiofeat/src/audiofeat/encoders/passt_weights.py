"""PaSST's checkpoints: fetching them, and fitting them into our backbone."""

import logging
import re
from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from audiofeat.errors import AudioError, WeightsError, first_line, misfit
from audiofeat.locations import cache_folder

if TYPE_CHECKING:
    from audiofeat.backbones.spectrogram import SpectrogramBackbone

logger = logging.getLogger(__name__)

_RELEASES = "https://github.com/kkoutini/PaSST/releases/download"
URLS = {
    "passt": f"{_RELEASES}/v0.0.1-audioset/passt-s-f128-p16-s10-ap.476-swa.pt",
    "passt-30s": f"{_RELEASES}/v0.0.5/passt-s-f128-30sec-p16-s10-ap.473-swa.pt",
}
# The authors' releases state no hash. This is the one that several independent projects have published for the file.
# None is known for the 30 s model.
SHA256 = {"passt": "302903fa8c4aee817b11dc982da0b29aaf8d11a3e722420476d0a12c9db70c2c"}
_FREQUENCY_PATCHES = 12
_RENAMES = {
    r"^blocks\.": "layers.",
    r"\.norm1\.": ".layernorm_before.",
    r"\.norm2\.": ".layernorm_after.",
    r"\.attn\.proj\.": ".attention.o_proj.",
    r"^norm\.": "final_norm.",
    r"^patch_embed\.proj\.": "embeddings.projection.",
}


def load_passt(name_or_path: str) -> tuple["SpectrogramBackbone", nn.Sequential]:
    """The transformer and its AudioSet head. Every tensor must be there, and none but `head_dist` left over."""
    try:
        if name_or_path in URLS:
            checkpoint = _fetched(URLS[name_or_path], SHA256.get(name_or_path))
        elif (path := Path(name_or_path).expanduser()).is_file():
            checkpoint = _read(path)
        else:
            raise AudioError("there is no such file")
        try:
            return _import(checkpoint)
        except (KeyError, RuntimeError, IndexError, ValueError) as error:
            raise AudioError(f"it is not a PaSST checkpoint of 128 bands at stride 10 ({misfit(error)})") from error
    except AudioError as error:
        raise WeightsError(
            f'cannot load the encoder "{name_or_path}": {error}. Give the path of a PaSST .pt file, '
            'a backbone such as facebook/dinov2-small, or "precomputed" with a folder of .npy files.'
        ) from error


def _read(path: Path) -> dict[str, Tensor]:
    try:
        weights = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a cut file fails in the zip reader, the unpickler or the OS, each with its own types
        raise AudioError(f"{path} is cut short or damaged, or holds objects other than tensors") from error
    if not isinstance(weights, dict) or not all(isinstance(weight, Tensor) for weight in weights.values()):
        raise AudioError(f"{path} is not a state dict of named tensors")
    return weights


def _fetched(url: str, sha256: str | None) -> dict[str, Tensor]:
    path = cache_folder() / "weights" / url.rpartition("/")[2]
    if path.exists():
        try:
            return _read(path)
        except AudioError as error:
            logger.warning("%s. Downloading it again.", error)
    logger.info("Downloading %s to %s", url, path)
    if sha256 is None:
        logger.warning("No hash of this file has been published, so the download cannot be checked against one.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path), hash_prefix=sha256, progress=False)
    except (OSError, HTTPException) as error:
        raise AudioError(f"downloading {url} failed ({first_line(error)})") from error
    except RuntimeError as error:  # torch's word for another hash. It keeps nothing of such a file.
        raise AudioError(f"what {url} sent is not the published file ({first_line(error)})") from error
    return _read(path)


def _import(checkpoint: dict[str, Tensor]) -> tuple["SpectrogramBackbone", nn.Sequential]:
    # Here, so that the other encoders need not wait for transformers.
    from transformers import ASTConfig

    from audiofeat.backbones.spectrogram import Pretrained, SpectrogramBackbone

    weights, head_weights = {}, {}
    for name, weight in checkpoint.items():
        for pattern, replacement in _RENAMES.items():
            name = re.sub(pattern, replacement, name)
        if name.startswith("head."):
            head_weights[name.removeprefix("head.")] = weight.float()
        elif ".attn.qkv." in name:
            for letter, part in zip("qkv", weight.chunk(3), strict=True):
                weights[name.replace("attn.qkv", f"attention.{letter}_proj")] = part
        elif not name.startswith("head_dist."):
            weights[name] = weight.float()
    special = torch.cat([weights.pop("cls_token"), weights.pop("dist_token")], dim=1)
    weights["embeddings.special"] = (special + weights.pop("new_pos_embed"))[0]
    weights["embeddings.positions"] = (weights.pop("freq_new_pos_embed") + weights.pop("time_new_pos_embed"))[0]
    width, rows, _ = weights["embeddings.positions"].shape
    if rows != _FREQUENCY_PATCHES:
        raise ValueError(f"it has {rows} frequency positions, not {_FREQUENCY_PATCHES}")
    sizes = {
        "hidden_size": width,
        "num_hidden_layers": len({name.split(".")[1] for name in weights if name.startswith("layers.")}),
        "num_attention_heads": max(1, width // 64),
        "intermediate_size": 4 * width,
    }
    config = ASTConfig.from_dict({**sizes, "layer_norm_eps": 1e-6}, attn_implementation="sdpa")
    with torch.device("meta"):
        head = nn.Sequential(nn.LayerNorm(width, eps=1e-5), nn.Linear(width, len(checkpoint["head.1.weight"])))
    head.load_state_dict(head_weights, assign=True)
    return SpectrogramBackbone(Pretrained(config, weights, (10, 10), crop="start")), head
