"""What older releases wrote in a run's folder, as it would be written today."""

from typing import Any

_CLOTHO_SECONDS = 30


def upgraded_config(config: dict[str, Any]) -> dict[str, Any]:
    """config.yaml. A run from before there was a floor on its steps, replay or new words has none of them."""
    return {"min_steps": 0} | ({"replay": False, "new_words": False} if "run" in config else {}) | config


def upgraded_card(card: dict[str, Any]) -> dict[str, Any]:
    """model.json. Version 1 has no length of the training clips, but a sequence has a position a second."""
    encoder = card["encoder"]
    is_counted = encoder["output"] == "sequence" and card["positions"] != encoder["positions"]
    seconds = None if encoder["folder"] else card["positions"] if is_counted else _CLOTHO_SECONDS
    return {"seconds": seconds, "knows_familiar": False} | card
