import json

import yaml
from sonar_cls import run_study


def test_whisper_is_compared_block_by_block_and_an_unchanged_model_is_the_same(tones, whisper, tmp_path):
    # At so low a rate full fine-tuning changes nothing, so the frozen model must equal it and a tuned one must not.
    methods = {
        "full": {"method": "full", "learning_rate": 1e-12},
        "frozen": {"method": "linear"},
        "tuned": {"method": "lora:targets=mlp", "learning_rate": 0.1},
    }
    settings = {"backbone": whisper, "segment_seconds": 1, "epochs": 1, "level": "ignore", "readout": "mean"}
    plan = {"seeds": [0], "settings": settings, "methods": methods}
    (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
    run_study(tmp_path / "plan.yaml", tones, tmp_path / "out")
    frozen, tuned = json.loads((tmp_path / "out" / "similarity.json").read_text())["cosines"]
    assert len(frozen) == len(tuned) > 1
    assert max(tuned) < 0.9999 < min(frozen)
