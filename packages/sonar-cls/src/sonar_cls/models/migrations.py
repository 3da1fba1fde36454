"""What earlier releases stored in a run, in today's form. Nothing else in the package knows of those releases."""

from dataclasses import asdict
from typing import Any

from petl_methods.experiment.settings import flatten

from sonar_cls.models.silence import Silence
from sonar_cls.settings import TOKEN, TrainSettings

# What these settings were until 0.3, where a user gave none. A record from then lacks `all_heard`.
_EARLIER_DEFAULTS = {"method": "hpt-gated", "front_end": "paper", "fill": "zeros"}


def migrated_config(config: dict[str, Any]) -> dict[str, Any]:
    """A run's resolved settings, with those that it had no word for as they then worked."""
    if "all_heard" in config:
        return config
    config = {"readout": TOKEN, "level": "keep"} | _EARLIER_DEFAULTS | config
    is_ranked = config.get("task") == "detect" and config["select"] != "loss"
    return config | {
        "max_frequency": config["max_frequency"] or config["sample_rate"] / 2,
        "select": "average_precision" if is_ranked else config["select"],
    }


def migrated_request(recorded: dict[str, Any], now: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """The dotted settings that a run was asked for. Where it had a default and `now` has today's, the two are alike."""
    request = flatten(defaults) | flatten(recorded)
    if "all_heard" not in recorded:
        for name, earlier in _EARLIER_DEFAULTS.items():
            then = recorded.get(name, earlier)
            request[name] = now[name] if (then, now[name]) == (earlier, defaults[name]) else then
    return request


def migrated_decisions(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """Version 1 did not list its guesses, which were each one half."""
    if version == 1:
        return stored | {"guessed": [label for label, threshold in stored["thresholds"].items() if threshold == 0.5]}
    return stored


def migrated_metrics(metrics: dict[str, Any], settings: TrainSettings) -> dict[str, Any]:
    """A run did not say what silence it had learnt from. Clips are often padded with it, and recordings are not."""
    window = settings.segment_seconds or 0.0
    silence = Silence(True, window / 40) if settings.task == "classify" else Silence.unknown(window)
    return {"silence": asdict(silence)} | metrics
