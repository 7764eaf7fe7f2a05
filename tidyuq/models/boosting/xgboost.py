"""XGBoost."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq._frames import Name
from tidyuq.models.boosting.columns import BoosterColumns, levels_of, with_categories
from tidyuq.models.boosting.library import Library, given, respelt
from tidyuq.models.libraries import loaded
from tidyuq.models.sklearn.objective import Objective
from tidyuq.models.sklearn.stopping import Rows
from tidyuq.models.sklearn.weights import call_weighted

_SUBSTITUTES = str.maketrans("[]<", "()‹")
_OBJECTIVES: dict[str, Objective] = {
    "reg:squarederror": "location",
    "reg:absoluteerror": "location",
    "reg:pseudohubererror": "location",
    "reg:quantileerror": "quantile",
    "count:poisson": "poisson",
    "reg:gamma": "gamma",
    "reg:tweedie": "tweedie",
    "binary:logistic": "binary",
    "binary:logitraw": "binary",
    "multi:softprob": "multiclass",
    "multi:softmax": "multiclass",
    **dict.fromkeys(["rank:ndcg", "rank:map", "rank:pairwise"], "ranking"),
}


class XGBoost(Library):
    module = "xgboost"
    base_classes = ("XGBModel", "Booster")
    plain_classes = (
        "XGBRegressor",
        "XGBClassifier",
        "XGBRFRegressor",
        "XGBRFClassifier",
        "Booster",
    )
    numbers_classes = True

    def spell(self, terms: Sequence[str]) -> tuple[str, ...]:
        return respelt(terms, _SUBSTITUTES)

    def fitted_columns(self, booster: Any, predictors: list[Name] | None) -> BoosterColumns | None:
        native = self._native(booster)
        if native.feature_names is None:
            return None
        levels = {}
        if "c" in (native.feature_types or ()):
            listed = native.get_categories(export_to_arrow=True).to_arrow() or ()
            levels = {name: levels_of(one.to_pylist()) for name, one in listed if one is not None}
        return BoosterColumns.named(native.feature_names, known=levels)

    def width(self, booster: Any) -> int:
        return int(self._native(booster).num_features())

    def objective(self, booster: Any) -> Objective:
        is_native = self.is_native(booster)
        name = _learner(booster)["objective"]["name"] if is_native else booster.objective
        return _OBJECTIVES.get(name, "other")

    def native_classes(self, booster: Any) -> list[Any]:
        if self.is_native(booster) and self.objective(booster) in ("binary", "multiclass"):
            return list(range(max(2, int(_learner(booster)["learner_model_param"]["num_class"]))))
        return super().native_classes(booster)

    def settle(self, booster: Any, seed: int, *, reseed: bool) -> None:
        if (own := booster.get_params().get("seed")) is not None:
            booster.set_params(random_state=own, seed=None)
        super().settle(booster, seed, reseed=reseed)

    def meet_input(self, booster: Any, terms: Sequence[str], x: Any) -> None:
        names = dict(zip(terms, self.spell(terms), strict=True))
        if isinstance(signs := booster.monotone_constraints, dict):
            booster.monotone_constraints = {names.get(one, one): signs[one] for one in signs}
        if isinstance(sets := booster.interaction_constraints, list | tuple):
            booster.interaction_constraints = [[names.get(one, one) for one in own] for own in sets]

    def aim_at(self, booster: Any, quantile: float) -> None:
        booster.set_params(objective="reg:quantileerror", quantile_alpha=quantile)

    def stops_early(self, booster: Any) -> bool:
        stoppers = loaded("xgboost.callback", "EarlyStopping")
        has_callback = any(isinstance(one, stoppers) for one in booster.callbacks or ())
        return has_callback or bool(booster.early_stopping_rounds)

    def fit(self, booster: Any, rows: Rows, held_out: Rows | None) -> None:
        options = given(base_margin=rows.offset)
        if held_out is not None:
            options |= {
                "eval_set": [(with_categories(held_out.x), held_out.y)],
                "sample_weight_eval_set": [held_out.weights],
                "base_margin_eval_set": [held_out.offset],
                "verbose": False,
            }
        call_weighted(booster, "fit", with_categories(rows.x), rows.y, rows.weights, **options)

    def predict(self, booster: Any, x: Any, *, classifies: bool) -> Floats:
        from scipy.special import expit, softmax

        x = with_categories(x)
        if not self.is_native(booster):
            options = {"validate_features": False} if self.is_plain(booster) else {}
            return np.asarray(
                (booster.predict_proba if classifies else booster.predict)(x, **options)
            )
        # Two objectives predict no probabilities, but the margins of all give them.
        made = np.asarray(_native_predictions(booster, x, as_margins=classifies), float)
        if classifies:
            return np.asarray(expit(made) if made.ndim == 1 else softmax(made, axis=1))
        return made

    def sum_of_trees(self, booster: Any, x: Any) -> Floats:
        x, zeros = with_categories(x), np.zeros(x.shape[0])
        if self.is_native(booster):
            return _native_predictions(booster, x, as_margins=True, base_margin=zeros)
        return np.asarray(
            booster.predict(x, output_margin=True, base_margin=zeros, validate_features=False)
        )

    def _native(self, booster: Any) -> Any:
        return booster if self.is_native(booster) else booster.get_booster()


def _learner(native: Any) -> Any:
    return json.loads(native.save_config())["learner"]


def _native_predictions(native: Any, x: Any, *, as_margins: bool, **options: Any) -> Floats:
    matrix = loaded("xgboost", "DMatrix")[0](x, enable_categorical=True, **options)
    return np.asarray(native.predict(matrix, output_margin=as_margins, validate_features=False))
