"""The metrics. Each module lists its own in `METRICS`, has a line here, and imports torch only when it computes."""

from aac_caption.metrics import bleu, cider, fluency, meteor, rouge, similarity, spice, vocabulary
from aac_caption.metrics.metric import Metric

_MODULES = (bleu, rouge, cider, meteor, spice, similarity, fluency, vocabulary)

METRICS: dict[str, Metric] = {metric.name: metric for module in _MODULES for metric in module.METRICS}
