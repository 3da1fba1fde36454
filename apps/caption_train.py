"""With no arguments, train, adapt and score a captioner on synthetic scenes. With any, this is `aac-caption train`."""

import sys

from aac_caption.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]] if sys.argv[1:] else ["demo"])
