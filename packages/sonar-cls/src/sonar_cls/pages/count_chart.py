"""Counts as a picture: each period's estimate and interval, over its raw detections."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from petl_methods.experiment.reports import drawing

from sonar_cls.results.counts.counts import Counts
from sonar_cls.results.counts.periods import period_name
from sonar_cls.wording import some

_MOST_PANELS, _LONGEST_GAP, _FEW_PERIODS = 12, 30, 60
_UNSEARCHED, _RAW, _CONFIRMED, _POSSIBLE = "#d4d4d4", "#cfe0f3", "#17794a", "#b87500"


def count_chart(counts: Counts) -> bytes | None:
    """A PNG with a panel for each recorder and class, or for the busiest. None if nothing has a clock time."""
    rows = counts.period_rows
    if not len(rows):
        return None
    classes, recorders = counts.tallies.classes, counts.judged.detections.recorders
    sites, site = np.unique(rows["recorder"] * len(classes) + rows["label"], return_inverse=True)
    shown = np.sort(np.argsort(-np.bincount(site, rows["detections"]), kind="stable")[:_MOST_PANELS])
    columns = 1 if len(shown) <= 4 else 2
    with drawing(len(shown), columns, (9 if columns == 1 else 6, 2.4)) as chart:
        for axes, index in zip(chart.panels, shown.tolist(), strict=True):
            recorder, label = divmod(int(sites[index]), len(classes))
            _draw(axes, counts, rows[site == index])
            name = " at ".join(some([each])[:40] for each in (classes[label], recorders[recorder]) if each)
            axes.set_title(name, loc="left")
        has_effort, true = not np.isnan(rows["recorded_hours"]).all(), f"true {counts.judged.detections.sound}s"
        handles = [
            Patch(color=_RAW, label="detections"),
            Line2D([], [], color=_CONFIRMED, marker="o", label=f"{true}, presence confirmed"),
            Line2D([], [], color=_POSSIBLE, marker="o", markerfacecolor="white", label=f"{true}, not confirmed"),
            Patch(color=_UNSEARCHED, label="not recorded" if has_effort else "no detections, or not recorded"),
        ]
        title = f"The {len(shown)} busiest of {len(sites):,} recorders and classes" if len(shown) < len(sites) else None
        chart.figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), title=title)
    return chart.png


def _draw(axes: Axes, counts: Counts, rows: np.ndarray) -> None:
    hours = {"hour": 1, "day": 24, "week": 7 * 24, "month": 730}[counts.per]
    steps = np.rint(np.diff(rows["period"]) / hours).astype(int)
    places = np.r_[0, np.where(steps > _LONGEST_GAP, 3, steps).cumsum()]
    is_few = places[-1] < _FEW_PERIODS
    edges = np.arange(places[-1] + 2) - 0.5
    raw, unsearched = np.zeros(places[-1] + 1), np.ones(places[-1] + 1)
    raw[places], unsearched[places] = rows["detections"], 0
    top = 1.08 * max(raw.max(), 1)
    axes.fill_between(edges, top * np.r_[unsearched, 0], step="post", color=_UNSEARCHED, linewidth=0)
    if is_few:
        axes.bar(places, rows["detections"], 0.7, color=_RAW)
    else:
        axes.fill_between(edges, np.r_[raw, 0], step="post", color=_RAW, linewidth=0)
    is_confirmed = rows["heard"] >= counts.calls_to_confirm
    for own, colour, fill in ((~is_confirmed, _POSSIBLE, "white"), (is_confirmed, _CONFIRMED, _CONFIRMED)):
        shown = own & (is_confirmed | (rows["detections"] + rows["carried_over"] > 0))
        axes.vlines(places[shown], rows["low"][shown], rows["high"][shown], colour, linewidth=1.5 if is_few else 0.6)
        dots: dict[str, Any] = {"color": colour, "markerfacecolor": fill, "markersize": 5 if is_few else 2}
        axes.plot(places[shown], rows["estimate"][shown].round(), "o", zorder=3, in_layout=False, clip_on=False, **dots)
    for place in places[:-1][steps > _LONGEST_GAP][:_MOST_PANELS]:
        axes.text(place + 1.5, top / 2, "gap, shortened", rotation=90, ha="center", va="center", color="#666")
    # Only periods with a row are named, since the others may have been cut.
    ticks = np.unique(np.searchsorted(places, np.linspace(0, places[-1], 5 if len(places) > 6 else 200)))
    ticks = ticks[np.r_[np.diff(places[ticks]) > places[-1] / 7, True]]
    names = [period_name(each, counts.per)[:16].replace("T", "\n") for each in rows["period"][ticks].tolist()]
    axes.set_xticks(places[ticks], names)
    axes.set(xlim=edges[[0, -1]], ylim=(0, top), ylabel=f"per {counts.per}")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
