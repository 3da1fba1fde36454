"""Train a classifier on a folder or CSV of recordings or, with no arguments, on simulated vessels."""

import sys

from sonar_cls.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
