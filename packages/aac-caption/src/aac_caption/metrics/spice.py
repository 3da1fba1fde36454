"""SPICE (Anderson et al., 2016), by its own jar, and SPIDEr (Liu et al., 2017)."""

import json
import logging
import os
import platform
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from aac_caption.metrics.downloads import from_maven, from_pycocoevalcap
from aac_caption.metrics.java import JAVA
from aac_caption.metrics.metric import Captions, Measurement, Metric, MetricUnavailableError
from aac_caption.metrics.tools import Bundle, pinned, tools_folder

logger = logging.getLogger(__name__)

_CORENLP = ("edu.stanford.nlp:stanford-corenlp:3.6.0", "edu.stanford.nlp:stanford-corenlp:3.6.0:models")
_NASHORN = (
    "org.openjdk.nashorn:nashorn-core:15.4",
    *(f"org.ow2.asm:{name}:7.3.1" for name in ("asm", "asm-commons", "asm-tree", "asm-util")),
)
JARS = Bundle("spice", pinned("spice"), from_pycocoevalcap)
CORENLP = Bundle("corenlp", pinned("corenlp"), partial(from_maven, _CORENLP))
# SPICE writes its results through a JavaScript engine, and Java 15 dropped its own.
NASHORN = Bundle("nashorn", pinned("nashorn"), partial(from_maven, _NASHORN))

# The parser's time grows with the cube of a caption's length.
MAX_WORDS = 150
_MAX_THREADS = 4
_PACKAGES_THE_CACHE_READS = ("lang", "math", "net", "text", "util", "util.concurrent")


def spice(captions: Captions) -> Measurement:
    clips = []
    for index, (candidate, references) in enumerate(
        zip(captions.candidate_words, captions.reference_words, strict=True)
    ):
        if (longest := max(map(len, [candidate, *references]))) > MAX_WORDS:
            raise MetricUnavailableError(
                f"Clip {index} has a caption of {longest} words, and SPICE parses at most {MAX_WORDS}. Shorten it."
            )
        clips.append({"image_id": index, "test": " ".join(candidate), "refs": list(map(" ".join, references))})
    logger.info("Running SPICE. Captions that it has not seen before take a few minutes for each thousand clips.")
    # The cache's native library was built for Linux and macOS on x86-64 only.
    if platform.machine() == "x86_64":
        cache = tools_folder() / "spice-parses"
        try:
            cache.mkdir(exist_ok=True)
            return Measurement.mean(_f_scores(clips, ["-cache", str(cache)]))
        except (OSError, MetricUnavailableError) as error:
            logger.warning("Trying SPICE again without its cache in %s, which can be deleted. %s", cache, error)
    return Measurement.mean(_f_scores(clips, []))


def _f_scores(clips: list[dict[str, object]], cache_arguments: list[str]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "in.json").write_text(json.dumps(clips), "ascii")
        arguments = ["in.json", "-out", "out.json", "-silent", "-threads", str(_threads()), *cache_arguments]
        JAVA.run("SPICE", [*_java_options(scratch), "edu.anu.spice.SpiceScorer", *arguments], folder=scratch)
        scores = {
            clip["image_id"]: clip["scores"]["All"]["f"] for clip in json.loads((scratch / "out.json").read_bytes())
        }
    return np.array([scores[clip["image_id"]] for clip in clips])


def _java_options(scratch: Path) -> list[str]:
    version = JAVA.version()
    jars = [*JARS.files, *CORENLP.files, *(NASHORN.files if version >= 15 else [])]
    options = ["-Xmx8G", f"-Djava.io.tmpdir={scratch}", "-cp", os.pathsep.join(map(str, jars))]
    if version >= 9:
        options += [f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in _PACKAGES_THE_CACHE_READS]
    if version >= 23:
        options += ["--enable-native-access=ALL-UNNAMED", "--sun-misc-unsafe-memory-access=allow"]
    return options


def _threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(asked)) if asked.isdecimal() else min(os.cpu_count() or 1, _MAX_THREADS)


def spider(captions: Captions, cider_d: Measurement, spice: Measurement) -> Measurement:
    return Measurement.mean((cider_d.per_clip + spice.per_clip) / 2)


METRICS = [
    Metric("spice", spice, tools=(JAVA, JARS, CORENLP, NASHORN)),
    Metric("spider", spider, parts=("cider_d", "spice")),
]
