"""The HPT paper's job: tune the AudioSet AST on some recordings or, with no arguments, on simulated vessels."""

import sys
from pathlib import Path

from sonar_cls.cli import main

if __name__ == "__main__":
    main(["train", "--config", str(Path(__file__).with_name("configs") / "hpt.yaml"), *sys.argv[1:]])
