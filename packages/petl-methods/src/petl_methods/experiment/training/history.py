"""What a finished training tells its caller: each validation, and what it all cost."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from petl_methods.atomic import replacing
from petl_methods.experiment.files.tables import write_table
from petl_methods.experiment.reports.charts import loss_curves
from petl_methods.experiment.training.devices import Placement


@dataclass
class History:
    """The validations of a training run.

    Attributes:
        curves: A row per validation: `epoch`, `step`, `seconds`, `train_loss` and `validation_<score>`.
        best: The index in `curves` of the row whose weights are kept.
        seconds: How long training took, over all resumptions.
    """

    curves: list[dict[str, float]] = field(default_factory=list)
    best: int = 0
    seconds: float = 0.0

    def cost(self, placement: Placement) -> dict[str, Any]:
        """The part of metrics.json that says how long training took, and on what."""
        epochs = (self.curves[index]["epoch"] for index in (-1, self.best))
        last, best = (int(epoch) if epoch.is_integer() else epoch for epoch in epochs)
        return {
            "epochs": last,
            "best_epoch": best,
            "training_seconds": self.seconds,
            "peak_memory_bytes": placement.peak_memory_bytes(),
            "hardware": placement.describe(),
        }

    def write_curves(self, folder: Path) -> None:
        write_table(folder / "curves.csv", list(self.curves[0]), [list(row.values()) for row in self.curves])
        with replacing(folder / "curves.png") as temporary:
            temporary.write_bytes(loss_curves({"": [self.curves]}))
