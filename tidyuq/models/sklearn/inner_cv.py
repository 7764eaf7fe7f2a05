"""A model's own cross-validation, with the copies of a row kept on one side.

A bootstrap repeats rows. If a copy is in an inner training fold while its twin is assessed, the
model is rewarded for memorising, and tuning picks too weak a penalty.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from tidyuq._core.errors import TidyuqError
from tidyuq._core.memory import as_dense
from tidyuq._core.objects import Ints
from tidyuq._frames import Table, is_frame
from tidyuq.models.libraries import loaded
from tidyuq.models.protocol import TrainingSet
from tidyuq.models.sklearn.inspection import nested
from tidyuq.resampling.inner import InnerUnits

# RidgeCV's shortcut for leaving one out knows nothing of copies, so folds take its place.
_FOLDS_FOR_RIDGE = 10


@dataclass(frozen=True, eq=False, repr=False)
class CopiesTogether:
    """Applies a splitter to the distinct rows; each copy goes where its row goes."""

    splitter: Any
    rows: Ints
    groups: Ints | None = None
    """Each row's group, for a splitter that needs them."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        firsts, original = self._distinct(X, y)
        for parts in self.splitter.split(*self._arguments(firsts, y, self._groups(X, groups))):
            inside, outside = (np.flatnonzero(np.isin(original, part)) for part in parts)
            yield inside, outside

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        if X is None:
            return int(self.splitter.get_n_splits(None, None, self.groups))
        groups = self._groups(X, groups)
        return int(self.splitter.get_n_splits(*self._arguments(self._distinct(X, y)[0], y, groups)))

    def __repr__(self) -> str:
        return f"CopiesTogether({self.splitter!r})"

    def _groups(self, x: Any, given: Any) -> Any:
        if self.groups is not None and np.shape(x)[0] != len(self.groups):
            raise TidyuqError(
                f"{type(self.splitter).__name__} is inside another search, where the rows' groups "
                "are lost. Tune in one search."
            )
        return given if self.groups is None else self.groups

    def _distinct(self, x: Any, y: Any) -> tuple[Ints, Ints]:
        """One position for each distinct row, and which of those each row is."""
        rows = self.rows if np.shape(x)[0] == len(self.rows) else _by_content(x, y)
        _, firsts, original = np.unique(rows, return_index=True, return_inverse=True)
        return firsts, original

    @staticmethod
    def _arguments(firsts: Ints, y: Any, groups: Any) -> list[Any]:
        return [
            firsts[:, None],
            *(one if one is None else np.asarray(one)[firsts] for one in (y, groups)),
        ]


def tunes_itself(part: Any) -> bool:
    """Whether an estimator has a `cv` that can be replaced by a splitter of ours."""
    cv = getattr(part, "cv", "") if hasattr(part, "get_params") else ""
    is_general = (
        hasattr(cv, "get_n_splits") and not hasattr(cv, "test_fold") and not hasattr(cv, "columns")
    )
    return cv is None or isinstance(cv, Integral) or is_general


def seed_target_encoders(estimator: Any, training: TrainingSet) -> None:
    """A TargetEncoder's shuffle can be seeded only through a splitter."""
    from sklearn.model_selection import KFold, StratifiedKFold

    kind = KFold if training.classes is None else StratifiedKFold
    for part in nested(estimator):
        is_encoder = isinstance(part, loaded("sklearn.preprocessing", "TargetEncoder"))
        has_no_seed = is_encoder and getattr(part, "random_state", "deprecated") == "deprecated"
        if has_no_seed and isinstance(part.cv, Integral) and getattr(part, "shuffle", True):
            part.cv = kind(part.cv, shuffle=True, random_state=training.seed)


def keep_copies_together(estimator: Any, training: TrainingSet, y: Any) -> None:
    """Replace each `cv` inside the estimator, if any of the rows are copies or it needs groups."""
    from sklearn.model_selection import check_cv

    rows = InnerUnits.of(training.table, training.rows).codes
    is_classifier = training.classes is not None
    has_copies = np.bincount(rows).max() > 1
    for part in [part for part in nested(estimator) if tunes_itself(part)]:
        cv = part.cv
        if _needs_groups(cv):
            part.cv = CopiesTogether(cv, rows, _groups_for(cv, training))
            continue
        if not has_copies:
            continue
        is_ridge = isinstance(part, loaded("sklearn.linear_model", "RidgeCV", "RidgeClassifierCV"))
        if cv is None and is_ridge:
            cv = min(_FOLDS_FOR_RIDGE, len(np.unique(rows)))
            part.store_cv_results = False
            part.scoring = part.scoring or (None if is_classifier else "neg_mean_squared_error")
        splitter = check_cv(cv, y, classifier=is_classifier)
        if isinstance(cv, Integral) and getattr(part, "shuffle", False):
            splitter = type(splitter)(cv, shuffle=True, random_state=part.random_state)
        part.cv = CopiesTogether(splitter, rows)


def _needs_groups(cv: Any) -> bool:
    """Whether this is a splitter such as GroupKFold."""
    routing = getattr(cv, "get_metadata_routing", None)
    return routing is not None and bool(routing().consumes("split", ["groups"]))


def _groups_for(cv: Any, training: TrainingSet) -> Ints:
    if training.scheme is None or training.scheme.clusters is None:
        raise TidyuqError(
            f"The model's {type(cv).__name__} needs groups, which it gets only from "
            "`fit_resamples` on grouped splits such as `tq.group_vfold_cv`. For a single fit, call "
            "the model's own `fit(X, y, groups=...)` and wrap it with `tq.prefit`."
        )
    return training.scheme.clusters[training.rows]


def _by_content(x: Any, y: Any) -> Ints:
    """Inside an outer search, positions are lost, and equal rows are taken for copies."""
    if is_frame(x):
        table = Table.of(x)
        keys = table.fingerprints(table.names)
    else:
        cells = np.asarray(as_dense(x))
        cells = cells.astype(str) if cells.dtype == object else np.nan_to_num(cells)
        keys = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
    if y is None:
        return keys
    outcomes = np.unique(np.asarray(y), return_inverse=True)[1].ravel()
    return np.asarray(np.unique(keys, return_inverse=True)[1] * len(outcomes) + outcomes)
