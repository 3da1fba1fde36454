"""The package as a stranger gets it: in an empty environment, away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

PACKAGE = Path(__file__).parents[1]
REPOSITORY = PACKAGE.parents[1]
INSPECT = """
import json
from importlib import metadata, util
print(json.dumps({
    "requires": [line for line in metadata.requires("histlayer") if "extra ==" not in line],
    "files": [str(path) for path in metadata.files("histlayer")],
    "origin": util.find_spec("histlayer").origin,
    "strays": [name for name in ("cupy", "numpy", "petl_methods") if util.find_spec(name)],
}))
"""


def documented_examples():
    pages = [PACKAGE / "README.md", *sorted(PACKAGE.glob("docs/*.md"))]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert examples
    return "\n".join(examples)


@pytest.mark.install
@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_with_torch_alone_and_runs_the_documented_examples(source, tmp_path):
    def call(*command):
        environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    if source == "wheel":
        call("uv", "build", PACKAGE, "--out-dir", tmp_path)  # by way of the source distribution
        (requirement,) = tmp_path.glob("*.whl")
    elif (REPOSITORY / ".git").exists():
        requirement = f"git+{REPOSITORY.as_uri()}#subdirectory=packages/histlayer"
    else:
        pytest.skip("needs a git checkout")
    # The torch that is here already, so that uv's cache serves it.
    (tmp_path / "constraints.txt").write_text(f"torch=={torch.__version__.partition('+')[0]}\n")
    python = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
    call("uv", "venv", "env", "--python", sys.executable)
    try:
        call("uv", "pip", "install", "--python", python, "--constraints", "constraints.txt", requirement)
        found = json.loads(call(python, "-c", INSPECT))
        assert found["requires"] == ["torch<2.17,>=2.11"]
        assert found["strays"] == []
        assert {"histlayer/kernel/histogram.cu", "histlayer/py.typed"} <= set(found["files"])
        assert Path(found["origin"]).is_relative_to(tmp_path)
        assert "torch.Size([8, 768])" in call(python, "-c", documented_examples())
    finally:
        shutil.rmtree(tmp_path / "env")  # gigabytes, where uv cannot link to its cache
