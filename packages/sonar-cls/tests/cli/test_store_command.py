import audiofeat
import numpy as np
import pytest
from sonar_cls.cli import main


def test_the_store_is_listed_and_pruned(tmp_path, monkeypatch, capsys):
    def said(*arguments):
        main(["store", *arguments])
        return capsys.readouterr().out

    monkeypatch.setenv("AUDIOFEAT_CACHE", str(tmp_path / "cache"))
    audiofeat.write_wav(path := tmp_path / "a.wav", np.sin(np.arange(16000, dtype=np.float32)), 16000)
    audiofeat.cached_features([audiofeat.Clip(path)], audiofeat.FeatureSettings())
    assert f"128 bands to 8000 Hz, 5 s segments, of {tmp_path.resolve()}" in said()
    nothing = "Freed 0 B.\n\nTo see what is left: sonar-cls store\n"
    assert said("--prune", "stale") == said("--prune", "all", "--unused_days", "1") == nothing
    with pytest.raises(SystemExit):
        said("--prune", "all", "--unused_days=-1")
    assert said("--prune", "all").startswith("Freed 8")
    assert "is empty" in said()
