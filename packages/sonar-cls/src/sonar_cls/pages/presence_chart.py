"""Presence as a picture in which time that was not recorded cannot be taken for silence."""

from collections.abc import Sequence
from dataclasses import replace

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator
from petl_methods.experiment.reports import drawing

from sonar_cls.results.presence import Presence
from sonar_cls.results.repeats import CLOCK_STEP
from sonar_cls.wording import counted, duration, some

_MOST_PANELS = 12
# Up to this many days are shown hour by hour, and more as the hours of each day.
_FEW_DAYS = 3
# A gap of more days, as after a clock was reset, is drawn narrow.
_LONGEST_GAP = 30
_GREY, _BLUE, _PALE = "#d4d4d4", "#2563a8", "#9cc7f0"


def presence_chart(presences: Sequence[Presence], classes: Sequence[str], noun: str = "detection") -> bytes:
    """A PNG with a panel for each recorder and class, or for those with the most events."""
    pairs = [(presence, index) for presence in presences for index in range(len(classes))]
    pairs = [pair for pair in pairs if pair[0].recorded[:, pair[1]].any()]
    busiest = sorted(range(len(pairs)), key=lambda place: -pairs[place][0].events[:, pairs[place][1]].sum())
    shown = [pairs[place] for place in sorted(busiest[:_MOST_PANELS])]
    columns = 1 if len(shown) <= 4 else 2
    keys = {_GREY: "not recorded, or no signal"}
    with drawing(len(shown), columns, (9 if columns == 1 else 7, 2.7)) as chart:
        for axes, (whole, index) in zip(chart.panels, shown, strict=True):
            presence = _searched_for(whole, index)
            rates = 3600 * presence.events / presence.recorded
            is_brief = presence.hours[-1] // 24 - presence.hours[0] // 24 < _FEW_DAYS
            is_carried = (presence.events == 0) & (presence.present >= CLOCK_STEP)
            (_hour_by_hour if is_brief else _day_by_hour)(axes, presence, rates, is_carried)
            if is_carried.any():
                keys[_PALE] = f"present, but the {noun} began earlier"
            name = " at ".join(some([each])[:40] for each in (classes[index], presence.recorder) if each)
            events = counted(int(presence.events.sum()), noun)
            axes.set_title(f"{name}: {events} in {duration(presence.recorded.sum() / 3600)}", loc="left")
        title = f"The {len(shown)} busiest of {len(pairs)} recorders and classes" if len(shown) < len(pairs) else None
        handles = [Patch(color=colour, label=label) for colour, label in keys.items()]
        chart.figure.legend(handles=handles, loc="outside lower right", ncols=len(handles), title=title)
    return chart.png


def _searched_for(presence: Presence, index: int) -> Presence:
    """With that class's column alone, and only the hours that could hold it."""
    rows = presence.recorded[:, index] > 0
    columns = {name: getattr(presence, name)[rows, index] for name in ("recorded", "events", "present")}
    return replace(presence, hours=presence.hours[rows], **columns)


def _hour_by_hour(axes: Axes, presence: Presence, rates: np.ndarray, is_carried: np.ndarray) -> None:
    first, last = presence.hours[0] // 24 * 24, presence.hours[-1] // 24 * 24 + 24
    axes.set_facecolor(_GREY)
    grounds = np.where(is_carried, _PALE, "white").tolist()
    axes.bar(presence.hours, 1, 1, align="edge", color=grounds, transform=axes.get_xaxis_transform(), linewidth=0)
    axes.bar(presence.hours + 0.5, rates, 0.8, color=_BLUE)
    axes.set(xlim=(first, last), ylim=(0, max(1.0, 1.08 * rates.max())), ylabel="per hour recorded")
    axes.set_xlabel(_clock_name(presence))
    axes.xaxis.set_major_locator(MultipleLocator(3 if last - first == 24 else 6))
    axes.xaxis.set_major_formatter(
        FuncFormatter(
            lambda hour, _: presence.time_of(round(hour)).strftime("%H:%M" if hour % 24 else "%H:%M\n%Y-%m-%d")
        )
    )


def _day_by_hour(axes: Axes, presence: Presence, rates: np.ndarray, is_carried: np.ndarray) -> None:
    days, day_index = np.unique(presence.hours // 24, return_inverse=True)
    is_cut, narrow = np.diff(days) > _LONGEST_GAP, min(_LONGEST_GAP, 3 + len(days) // 8)
    places = np.r_[0, np.where(is_cut, narrow, np.diff(days)).cumsum()]
    grid = np.full((24, places[-1] + 1), np.nan)
    grid[presence.hours % 24, places[day_index]] = rates
    colours = matplotlib.colormaps["YlOrRd"].with_extremes(bad=_GREY, under="white")
    # A few seconds with one call in them must not set the scale.
    top = max(1.0, rates[presence.recorded >= np.median(presence.recorded) / 2].max())
    extent = (-0.5, places[-1] + 0.5, 0, 24)
    image = axes.imshow(grid, colours, vmin=1e-9, vmax=top, aspect="auto", origin="lower", extent=extent)
    image.set_interpolation("nearest")
    if is_carried.any():
        over = np.zeros((*grid.shape, 4), np.float32)
        over[presence.hours[is_carried] % 24, places[day_index[is_carried]]] = to_rgba(_PALE)
        axes.imshow(over, aspect="auto", origin="lower", extent=extent, interpolation="nearest")
    axes.figure.colorbar(image, ax=axes, label="per hour recorded", pad=0.015)
    for place in places[:-1][is_cut]:
        axes.text(place + narrow / 2, 12, "gap, shortened", rotation=90, ha="center", va="center", color="#666")
    # Only recorded days are named, since the others may have been cut.
    ticks = np.unique(np.searchsorted(places, MaxNLocator(5, integer=True).tick_values(0, places[-1])))
    ticks = ticks[ticks < len(days)]
    ticks = ticks[np.r_[np.diff(places[ticks]) > places[-1] / 8, True]]
    axes.set_xticks(places[ticks], [f"{presence.time_of(24 * day):%Y-%m-%d}" for day in days[ticks].tolist()])
    axes.set(yticks=range(0, 25, 6), ylabel=f"hour, {_clock_name(presence)}")


def _clock_name(presence: Presence) -> str:
    return str(presence.zone or "recorder's clock")
