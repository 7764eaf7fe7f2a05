"""LightGBM."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tidyuq._core.checks import counted, listing
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq._frames import Labels, Name, Table
from tidyuq.formula.encoding import Encoded
from tidyuq.models.boosting.columns import BoosterColumns, levels_of, with_categories
from tidyuq.models.boosting.library import Library, given, respelt
from tidyuq.models.libraries import loaded
from tidyuq.models.sklearn.objective import Objective
from tidyuq.models.sklearn.stopping import Rows
from tidyuq.models.sklearn.weights import call_weighted

_SUBSTITUTES = str.maketrans('[]{}":, \t\r\n', "()()'*;____")
# LightGBM knows most settings, and most objectives, by several names.
_OBJECTIVE = ("objective_type", "app", "application", "loss", "objective")
_PATIENCE = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
_CATEGORIES = ("categorical_column", "categorical_feature")
_SPELLINGS: dict[Objective, str] = {
    "location": "regression regression_l2 l2 mean_squared_error mse l2_root rmse "
    "root_mean_squared_error regression_l1 l1 mean_absolute_error mae huber fair",
    "quantile": "quantile",
    "poisson": "poisson",
    "gamma": "gamma",
    "tweedie": "tweedie",
    "binary": "binary",
    "multiclass": "multiclass softmax",
    "one_against_rest": "multiclassova multiclass_ova ova ovr",
    "ranking": "lambdarank rank_xendcg xendcg xe_ndcg xe_ndcg_mart xendcg_mart",
}
_OBJECTIVES = {name: kind for kind, names in _SPELLINGS.items() for name in names.split()}


@dataclass(frozen=True, eq=False)
class LightGBMColumns(BoosterColumns):
    """For a booster that was fitted elsewhere, whose columns are settled by those of new data.

    LightGBM writes "_" for a space in a name. It lists levels, but not which column has which.
    """

    level_lists: tuple[Labels, ...] = ()
    unordered: tuple[int, ...] = ()
    """The positions of the columns that it splits as categories."""

    def encode(self, table: Table) -> Encoded:
        spelt = {str(name).replace(" ", "_"): name for name in table.names}
        columns = [name if name in table else spelt.get(str(name), name) for name in self.columns]
        kinds = table.kinds(columns)
        places = [at for at, kind in enumerate(kinds) if kind in ("text", "category")]
        if len(places) != len(self.level_lists):
            places = sorted({*places, *self.unordered}) if self.level_lists else []
        if len(places) != len(self.level_lists):
            raise TidyuqError(
                f"The model was fitted on {counted(len(self.level_lists), 'categorical column')}, "
                f"but in `{table.argument}` those seem to be "
                f"{listing(columns[at] for at in places) or 'none'}. Give each column that was "
                "categorical, and no other, a categorical or text dtype."
            )
        levels = {columns[at]: one for at, one in zip(places, self.level_lists, strict=True)}
        return BoosterColumns.encode(replace(self, columns=tuple(columns), known=levels), table)


class LightGBM(Library):
    module = "lightgbm"
    base_classes = ("LGBMModel", "Booster")
    seed_names = ("random_state", "random_seed", "seed")
    plain_classes = ("LGBMRegressor", "LGBMClassifier", "Booster")

    def spell(self, terms: Sequence[str]) -> tuple[str, ...]:
        return respelt(terms, _SUBSTITUTES)

    def fitted_columns(self, booster: Any, predictors: list[Name] | None) -> BoosterColumns | None:
        native = self._native(booster)
        names = native.feature_name()
        if all(name == f"Column_{at}" for at, name in enumerate(names)):
            return None
        spelt = {str(name).replace(" ", "_"): name for name in predictors or ()}
        positions = next((native.params[key] for key in _CATEGORIES if key in native.params), ())
        return LightGBMColumns.named(
            [spelt.get(name, name) for name in names],
            names=tuple(names),
            predicts_unseen=True,
            level_lists=tuple(map(levels_of, native.pandas_categorical or ())),
            unordered=tuple(at for at in positions if isinstance(at, int)),
        )

    def width(self, booster: Any) -> int:
        return int(self._native(booster).num_feature())

    def objective(self, booster: Any) -> Objective:
        if isinstance(booster, loaded("lightgbm", "LGBMRanker")):
            return "ranking"
        settings = booster.params if self.is_native(booster) else booster.get_params()
        usual = "binary" if hasattr(booster, "predict_proba") else "regression"
        name = next((settings[key] for key in _OBJECTIVE if settings.get(key)), usual)
        if callable(name) and hasattr(booster, "predict_proba"):
            raise TidyuqError(
                f"{type(booster).__name__} gives no probabilities or classes with an objective of "
                "your own. Use one of LightGBM's objectives."
            )
        return _OBJECTIVES.get(name.lower(), "other") if isinstance(name, str) else "other"

    def native_classes(self, booster: Any) -> list[Any]:
        if self.is_native(booster) and self.objective(booster) in (
            "binary",
            "multiclass",
            "one_against_rest",
        ):
            return list(range(max(2, booster.num_model_per_iteration())))
        return super().native_classes(booster)

    def settle(self, booster: Any, seed: int, *, reseed: bool) -> None:
        super().settle(booster, seed, reseed=reseed)
        if not {"verbose", "verbosity"} & booster.get_params().keys():
            booster.set_params(verbose=-1)

    def aim_at(self, booster: Any, quantile: float) -> None:
        keys = booster.get_params().keys() & _OBJECTIVE
        booster.set_params(**dict.fromkeys(keys, "quantile"), alpha=quantile)

    def stops_early(self, booster: Any) -> bool:
        settings = booster.get_params()
        return any((settings.get(key) or 0) > 0 for key in _PATIENCE)

    def fit(self, booster: Any, rows: Rows, held_out: Rows | None) -> None:
        options = given(init_score=rows.offset)
        if held_out is not None:
            y = held_out.y
            if hasattr(booster, "predict_proba"):  # it numbers the classes of `y`, but not these
                y = np.searchsorted(np.unique(rows.y), y)
            options |= {
                "eval_X": with_categories(held_out.x),
                "eval_y": y,
                "eval_sample_weight": [held_out.weights_with(booster.class_weight)],
                "eval_init_score": [held_out.offset],
            }
        call_weighted(booster, "fit", with_categories(rows.x), rows.y, rows.weights, **options)

    def predict(self, booster: Any, x: Any, *, classifies: bool) -> Floats:
        x = with_categories(x)
        if self.is_plain(booster) or self.is_native(booster):
            # The estimator's own checks take many times as long as one row does.
            return np.asarray(self._native(booster).predict(x, **_threads(booster, x)))
        return np.asarray(booster.predict_proba(x) if classifies else booster.predict(x))

    def sum_of_trees(self, booster: Any, x: Any) -> Floats:
        native = self._native(booster)
        if native.params.get("reg_sqrt") or native.params.get("sigmoid", 1) != 1:
            raise TidyuqError(
                "An offset needs LightGBM's usual link. Unset `reg_sqrt` or `sigmoid`."
            )
        return np.asarray(
            native.predict(with_categories(x), raw_score=True, **_threads(booster, x))
        )

    def _native(self, booster: Any) -> Any:
        return booster if self.is_native(booster) else booster.booster_


def _threads(booster: Any, x: Any) -> dict[str, int]:
    """No more threads than rows, or than the user allows; 0 is as many as OpenMP has."""
    allowed = getattr(booster, "n_jobs", None) or 0
    return {"num_threads": 1 if x.shape[0] == 1 else max(allowed, 0)}
