"""The plot of which rows each split uses."""

import numpy as np
from plotnine import (
    aes,
    element_blank,
    geom_rect,
    ggplot,
    labs,
    scale_fill_manual,
    scale_x_continuous,
    scale_y_continuous,
    theme,
)

from tidyuq._core.arrays import run_starts, stable_order
from tidyuq._core.checks import check_count
from tidyuq._core.objects import Floats, Ints
from tidyuq._frames import Labels, Names, as_names, group_rows
from tidyuq.plots.canvas import BLUE, ORANGE, PALE, Canvas, as_text, finish, group_numbers
from tidyuq.resampling.split import OneSplit, Split, check_split
from tidyuq.resampling.table.resamples import Resamples, splits_of

_ROLES = {"analysis, repeated": "#003A5C", "analysis": BLUE, "assessment": ORANGE, "unused": PALE}
_INITIAL_ROLES = {"training": BLUE, "validation": "#009E73", "testing": ORANGE, "unused": PALE}
_MOST_RUNS = 800
_COLUMNS = 50


def plot_splits(
    resamples: Resamples | Split,
    *,
    order: Names | None = None,
    by: Names | None = None,
    max_splits: int = 25,
) -> ggplot:
    """Plot which rows each split analyses and which it assesses.

    Where roles change too often to see, a column pools nearby rows and shows the share in each.

    Parameters
    ----------
    resamples : Resamples or Split
        A split table, or one split, such as that of `initial_split`.
    order : str or list of str, optional
        Columns to sort the rows by. By default the scheme's own group or index, if it has one.
    by : str or list of str, optional
        Columns of the data whose groups get panels, such as the strata.
    max_splits : int
        With more splits, this many are drawn, evenly from first to last.

    Examples
    --------
    >>> import tidyuq as tq
    >>> tq.plot_splits(tq.vfold_cv(tq.datasets.concrete(), v=5, seed=1), order="age").labels.x
    'Rows in order of age'
    """
    if isinstance(resamples, Split):
        splits = check_split(resamples).alone()
    else:
        splits = splits_of(resamples)
    is_initial = isinstance(resamples, Split) and splits.scheme.n_splits == 1
    fills = _INITIAL_ROLES if is_initial else _ROLES
    count = min(check_count(max_splits, "max_splits"), len(splits))
    shown = np.linspace(0, len(splits) - 1, count).round().astype(int).tolist()
    table = splits.table
    names = list(splits.scheme.structure) if order is None else as_names(order)
    ranks = group_rows(table, [table.require(name, "order") for name in names])
    groups = group_rows(table, by)
    canvas = Canvas(groups.names, groups.keys)
    panels = canvas.panels()
    members = [rows[stable_order(ranks.codes[rows], len(ranks))] for rows in groups.rows]
    by_split = (_roles(splits[position], is_initial) for position in shown)
    strips = [roles[rows] for roles in by_split for rows in members]
    is_exact = max(len(run_starts(strip)) for strip in strips) <= _MOST_RUNS
    blocks = [_boxes(strip, is_exact) for strip in strips]
    lines, owners = np.divmod(group_numbers(blocks), len(members))
    left, right, bottom, top, roles = np.concatenate(blocks).T
    columns = {".left": left, ".right": right, ".bottom": bottom - lines, ".top": top - lines}
    used, codes = np.unique(roles.astype(np.intp), return_inverse=True)
    legend = tuple(list(fills)[role] for role in used)
    role = {".role": Labels(codes, legend, declared=True)}
    frame = canvas.frame(owners, {**columns, **role}, {".panel": panels.titles})
    notes = [
        f"Drawn: {count} of {len(splits):,} splits." * (count < len(splits)),
        "Each column pools nearby rows, and shows the share in each role." * (not is_exact),
    ]
    ids = [
        as_text(splits.scheme.title if is_initial else splits.name(position)) for position in shown
    ]
    layers = [
        geom_rect(aes(xmin=".left", xmax=".right", ymin=".bottom", ymax=".top", fill=".role")),
        scale_fill_manual(values=fills),
        scale_x_continuous(
            labels=lambda places: [f"{one:,.10g}" for one in places], expand=(0.01, 0)
        ),
        scale_y_continuous(breaks=[-line for line in range(count)], labels=ids, expand=(0, 0.2)),
        *panels.facets("free_x"),
        labs(
            x=f"Rows in order of {as_text(', '.join(map(str, names)))}" if names else "Row",
            y="",
            fill="",
        ),
        *finish(panels.size_of_lines(0.5 + 0.26 * count, True), notes),
        theme(panel_grid_major=element_blank()),
    ]
    return ggplot(frame) + layers


def _roles(split: OneSplit, is_initial: bool) -> Ints:
    """Each row's place in `_ROLES`, or in `_INITIAL_ROLES`."""
    if is_initial:
        roles = np.full(len(split.table), 3, np.int8)
        training, *validation, testing = split.parts.values()
        roles[training], roles[testing] = 0, 2
        for rows in validation:
            roles[rows] = 1
        return roles
    draws = np.bincount(split.analysis_rows, minlength=len(split.table))
    roles = np.array([3, 1, 0], np.int8)[np.minimum(draws, 2)]
    roles[split.assessment_rows] = 2
    return roles


def _boxes(roles: Ints, is_exact: bool) -> Floats:
    """The left, right, bottom, top and role of the boxes that make one line, centred on 0."""
    starts = run_starts(roles) if is_exact else np.arange(_COLUMNS) * len(roles) // _COLUMNS
    edges = np.unique(np.r_[starts, len(roles)])
    counts = [
        np.add.reduceat(roles == role, edges[:-1], dtype=np.intp) for role in range(len(_ROLES))
    ]
    heights = 0.8 * (counts / np.diff(edges)).T
    column, role = np.nonzero(heights)
    top = (np.cumsum(heights, axis=1) - 0.4)[column, role]
    return np.column_stack(
        [edges[column], edges[column + 1], top - heights[column, role], top, role]
    )
