"""Charts as PNG bytes. No pyplot, so no window and no global state."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Curves = Sequence[Mapping[str, float]]
BLUE, ORANGE = "#2563a8", "#d9730d"
_STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # A name with two dollar signs is still a name.
    "axes.formatter.use_mathtext": False,
}


class Chart:
    """Panels to draw on, in rows. `png` holds the picture once the `drawing` block has ended."""

    def __init__(self, panels: int, columns: int, panel_inches: tuple[float, float], shared: bool) -> None:
        columns = min(columns, panels)
        rows = -(-panels // columns)
        self.figure = Figure((panel_inches[0] * columns, panel_inches[1] * rows), layout="constrained")
        axes = self.figure.subplots(rows, columns, squeeze=False, sharey=shared).ravel()
        for unused in axes[panels:]:
            unused.remove()
        self.panels: list[Axes] = list(axes[:panels])
        self.png = b""


@contextmanager
def drawing(
    panels: int = 1, columns: int = 3, panel_inches: tuple[float, float] = (3.2, 2.4), shared: bool = False
) -> Iterator[Chart]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables beside a chart spell the name in full.
        chart = Chart(panels, columns, panel_inches, shared)
        yield chart
        buffer = io.BytesIO()
        chart.figure.savefig(buffer, format="png", dpi=130)
        chart.png = buffer.getvalue()


def loss_curves(runs: Mapping[str, Sequence[Curves]]) -> bytes:
    """A panel per name, with a training and a validation line for each of its runs."""
    with drawing(len(runs), panel_inches=(3.2, 2.2) if len(runs) > 1 else (6, 3.6), shared=True) as chart:
        for axes, (name, of_name) in zip(chart.panels, runs.items(), strict=True):
            for curves in of_name:
                epochs = [row["epoch"] for row in curves]
                for column, colour in (("train_loss", BLUE), ("validation_loss", ORANGE)):
                    axes.plot(epochs, [row[column] for row in curves], ".-", color=colour, linewidth=1, markersize=3)
            axes.set(title=name, xlabel="epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        chart.panels[0].set_ylabel("loss")
        chart.panels[0].legend(["training", "validation"])
    return chart.png


def score_against_parameters(
    names: Sequence[str], parameters: Sequence[int], scores: Sequence[Sequence[float]], label: str
) -> bytes:
    """The mean and standard deviation over seeds of each method's `scores`."""
    with drawing(panel_inches=(9, 3.6)) as chart:
        (axes,) = chart.panels
        for index, (count, values) in enumerate(zip(parameters, scores, strict=True)):
            spread = np.std(values, ddof=1) if len(values) > 1 else None
            axes.errorbar(count, np.mean(values), spread, fmt="osD^v<>"[index % 7], capsize=3)
        axes.set(xscale="log", xlabel="trainable parameters", ylabel=label)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("")
        axes.grid(alpha=0.25)
        markers = [container[0] for container in axes.containers]
        chart.figure.legend(markers, names, loc="outside right upper", ncols=1 + len(names) // 17)
    return chart.png
