"""Gated HPT with our defaults, the HPT paper's recipe, and a preset for each row of its tables."""

from typing import Any

_FEATURES = {"front_end": "paper", "max_frequency": 8000, "fill": "zeros", "normalise": "batch"}
_RECIPE: dict[str, Any] = {"method": "hpt", "final_norm": False, "batch_size": "paper", **_FEATURES}


def _rows() -> dict[str, str]:
    rows = {"full": "full", "linear": "linear"}
    for suffix, shared in (("", "shared=true"), ("-per-block", "shared=false")):
        for reduction in (256, 128, 64):
            # As published the adapter starts at zero and cannot learn, so each row has a working twin.
            rows[f"adapter-{reduction}{suffix}"] = f"adapter:reduction={reduction},{shared},start=zero"
            rows[f"working-adapter-{reduction}{suffix}"] = f"adapter:reduction={reduction},{shared}"
        for bins in (4, 8, 16):
            rows[f"hpt-{bins}{suffix}"] = f"hpt:bins={bins},{shared}"
    for rank in (6, 12):
        rows[f"lora-{rank}"] = f"lora:rank={rank},alpha=1,targets=query,shared=true"
    for sites in ("layernorm", "mhsa", "all"):
        rows[f"ssf-{sites}"] = f"ssf:sites={sites},shared=true"
    return rows


PRESETS: dict[str, dict[str, Any]] = {
    "hpt": {"method": "hpt-gated"},
    "paper": _RECIPE,
    **{f"paper-{row}": _RECIPE | {"method": method} for row, method in _rows().items()},
}
