import subprocess
import sys

PROGRAM = """
import sys, audiofeat
path = audiofeat.find_audio(sys.argv[1])[0]
audiofeat.clock_time(path), audiofeat.list_store(), audiofeat.backbone_names("a:1+b.onnx")
list(audiofeat.stream_windows(audiofeat.Clip(path), audiofeat.FeatureSettings(), 2, audiofeat.DeadTime()))
assert not {"torch", "av"} & set(sys.modules)
audiofeat.load_encoder(audiofeat.EncoderSettings("none"), device="cpu")
assert "onnxruntime" not in sys.modules
audiofeat.load_backbone(audiofeat.testing.write_tiny_onnx(path.with_suffix(".onnx")))
assert not {"transformers", "datasets"} & set(sys.modules)
"""


def test_reading_needs_no_torch_and_only_its_own_models_need_transformers(record):
    subprocess.run([sys.executable, "-c", PROGRAM, record("a.wav", 1).parent], check=True)
