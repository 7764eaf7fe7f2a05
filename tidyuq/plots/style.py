"""What the plots share: colours, a theme, and users' text kept as text."""

import textwrap
from collections.abc import Iterable
from typing import Any

from plotnine import (
    element_blank,
    element_rect,
    element_text,
    labs,
    scale_colour_cmap_d,
    scale_colour_manual,
    theme,
    theme_light,
)

# Okabe and Ito's palette, which readers with colour blindness can tell apart, less its yellow.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, _, _, ORANGE, SKY, _ = PALETTE
GREY, PALE, INK = "#8C8C8C", "#E6E6E6", "#222222"

_CAPTION_LETTERS_PER_INCH = 14


def as_text(label: object) -> str:
    """A label in which matplotlib sees no mathematics."""
    return str(label).replace("$", r"\$")


def percent(share: float) -> str:
    """For example "90%" or "97.5%"."""
    return f"{100 * share:.6g}%"


def percents(shares: Iterable[float]) -> list[str]:
    """Axis labels."""
    return [percent(share) for share in shares]


def colours(count: int) -> Any:
    """The scale for this many series. A lone series needs no legend."""
    if count > len(PALETTE):
        return scale_colour_cmap_d("viridis")
    return scale_colour_manual(values=list(PALETTE[:count]), guide="legend" if count > 1 else None)


def finish(size: tuple[float, float], notes: Iterable[str] = ()) -> list[Any]:
    """The theme, for a figure of this size in inches, with a caption of those notes not empty."""
    lines = textwrap.wrap(" ".join(filter(None, notes)), int(size[0] * _CAPTION_LETTERS_PER_INCH))
    # plotnine refuses to save a figure of more than 25 inches.
    width, height = min(size[0], 24), min(size[1] + 0.16 * len(lines), 24)
    look = theme(
        figure_size=(width, height),
        legend_position="bottom",
        legend_key=element_blank(),
        panel_grid_minor=element_blank(),
        panel_spacing_x=0.025,
        plot_caption=element_text(colour="#555555", size=8, ha="left", ma="left"),
        strip_background=element_rect(fill="#EFEFEF", colour="#B3B3B3"),
        strip_text=element_text(colour=INK, size=9.5),
    )
    return [theme_light(), look, labs(caption="\n".join(lines) or None)]
