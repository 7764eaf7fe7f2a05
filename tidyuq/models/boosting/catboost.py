"""CatBoost."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tidyuq._core.checks import listing
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq._frames import Labels, Name, Table, backend_named, is_frame
from tidyuq.formula.encoding import Encoded, Unseen, codes_among, with_fitted_times
from tidyuq.models.boosting.columns import BoosterColumns, readable
from tidyuq.models.boosting.library import Library, given
from tidyuq.models.libraries import loaded
from tidyuq.models.sklearn.objective import Objective
from tidyuq.models.sklearn.stopping import Rows
from tidyuq.models.sklearn.weights import call_weighted

_KINDS_OF_COLUMNS = ("cat_features", "text_features", "embedding_features")
_LOGGING = ("verbose", "silent", "logging_level", "verbose_eval")
_FILES = ("allow_writing_files", "train_dir", "save_snapshot")
_STOPPING = ("early_stopping_rounds", "od_wait", "od_pval", "use_best_model", "eval_fraction")
_OBJECTIVES: dict[str, Objective] = {
    **dict.fromkeys(["RMSE", "MAE", "Huber", "LogCosh", "Lq"], "location"),
    "Quantile": "quantile",
    "Poisson": "poisson",
    "Tweedie": "tweedie",
    **dict.fromkeys(["Logloss", "CrossEntropy"], "binary"),
    "MultiClass": "multiclass",
    "MultiClassOneVsAll": "one_against_rest",
}
# CatBoost refuses a missing category, so that becomes a level of its own.
_MISSING = "nan"


@dataclass(frozen=True, eq=False)
class CatBoostColumns(BoosterColumns):
    """CatBoost hashes a level's text, and so needs a frame, and no list of the levels."""

    texts: tuple[Name, ...] = ()
    """The columns that it reads as documents."""
    embeddings: tuple[Name, ...] = ()

    def encode(self, table: Table) -> Encoded:
        table = with_fitted_times(self.units, table)
        pandas = backend_named("pandas")
        unseen: Unseen = {}
        columns: dict[str, Any] = {}
        for name, spelt in zip(self.columns, self.names, strict=True):
            if name in self.embeddings:
                columns[spelt] = pandas.adopt(table.select([name]).frame)[name]
            elif name in self.texts:
                columns[spelt] = replace(_as_text(table.labels(name), ""), declared=False)
            elif name in self.known:
                labels = table.labels(name)
                columns[spelt] = _as_text(labels, _MISSING)
                if not self.predicts_unseen:
                    codes_among(self.known[name].names, labels, name, unseen)
            else:
                columns[spelt] = table.numbers(name)
        return Encoded(Table(pandas.build(columns), pandas), {}, unseen)


class CatBoost(Library):
    module = "catboost"
    base_classes = ("CatBoost",)
    native_class = "CatBoost"
    seed_names = ("random_seed", "random_state")
    reads_text = True

    def is_native(self, booster: Any) -> bool:
        """The type is exact, because the estimators derive from it."""
        return type(booster) in loaded(self.module, self.native_class)

    def parameter_names(self, booster: Any) -> list[str]:
        return list(inspect.signature(type(booster)).parameters)

    def columns(self, booster: Any, table: Table, columns: Sequence[Name]) -> BoosterColumns:
        categories, texts, embeddings = (
            tuple(_chosen(booster.get_params().get(key), columns)) for key in _KINDS_OF_COLUMNS
        )
        found = CatBoostColumns.of(table, columns, list(map(str, columns)), categories)
        levels = {name: one for name, one in found.known.items() if name not in texts + embeddings}
        return replace(found, known=levels, texts=texts, embeddings=embeddings).in_frames()

    def fitted_columns(self, booster: Any, predictors: list[Name] | None) -> BoosterColumns | None:
        names = booster.feature_names_
        if all(name == str(at) for at, name in enumerate(names)):  # made up for an array
            if predictors is None or len(predictors) != len(names):
                return None
            columns = predictors
        else:
            columns = names
        unknown = Labels(np.empty(0, np.intp), ())
        return CatBoostColumns.named(
            columns,
            names=tuple(names),
            known={columns[at]: unknown for at in booster.get_cat_feature_indices()},
            predicts_unseen=True,
            texts=tuple(columns[at] for at in booster.get_text_feature_indices()),
            embeddings=tuple(columns[at] for at in booster.get_embedding_feature_indices()),
        ).in_frames()

    def width(self, booster: Any) -> int:
        return len(booster.feature_names_)

    def objective(self, booster: Any) -> Objective:
        if isinstance(booster, loaded("catboost", "CatBoostRanker")):
            return "ranking"
        settings = booster.get_all_params() if booster.is_fitted() else booster.get_params()
        usual = "Logloss" if hasattr(booster, "predict_proba") else "RMSE"
        name = settings.get("objective") or settings.get("loss_function", usual)
        return (
            _OBJECTIVES.get(name.partition(":")[0], "other") if isinstance(name, str) else "other"
        )

    def predicts_the_likeliest(self, booster: Any) -> bool:
        if type(booster) in loaded("catboost", "CatBoostClassifier"):
            return len(booster.classes_) > 2 or booster.get_probability_threshold() == 0.5
        return self.is_native(booster)

    def settle(self, booster: Any, seed: int, *, reseed: bool) -> None:
        super().settle(booster, seed, reseed=reseed)
        settings = booster.get_params()
        if not settings.keys() & _LOGGING:
            booster.set_params(silent=True)
        if not settings.keys() & _FILES:
            booster.set_params(allow_writing_files=False)
        # `get_params` copies a list, and scikit-learn's `clone` refuses a copy.
        lists = [key for key in _KINDS_OF_COLUMNS if isinstance(settings.get(key), list)]
        booster.set_params(**{key: tuple(settings[key]) for key in lists})

    def meet_input(self, booster: Any, terms: Sequence[str], x: Any) -> None:
        table = Table.of(x) if is_frame(x) else None
        found = [name for name in table.names if table.kind(name) == "category"] if table else []
        if found:
            booster.set_params(cat_features=tuple(found))
        elif asked := list(booster.get_params().get("cat_features", ())):
            raise TidyuqError(
                f"CatBoost's `cat_features` has {listing(asked)}, but a formula codes categories "
                "itself. To hand over the raw columns, use `tq.variables(outcome, predictors)` in "
                "its place."
            )

    def aim_at(self, booster: Any, quantile: float) -> None:
        keys = {"loss_function"} | booster.get_params().keys() & ["objective"]
        booster.set_params(**dict.fromkeys(keys, f"Quantile:alpha={quantile}"))

    def stops_early(self, booster: Any) -> bool:
        settings = booster.get_params()
        return any(map(settings.get, _STOPPING)) or settings.get("od_type") == "Iter"

    def take_validation_share(self, booster: Any) -> float | None:
        share: float | None = booster.get_params().get("eval_fraction")
        if share:
            booster.set_params(eval_fraction=0.0)
        return share or None

    def fit(self, booster: Any, rows: Rows, held_out: Rows | None) -> None:
        options, settings = given(baseline=rows.offset), booster.get_params()
        order = list(settings.get("class_names") or settings.get("class_weights") or ())
        are_names = "class_names" in settings or isinstance(settings.get("class_weights"), dict)
        if rows.offset is not None and are_names and order != sorted(order):
            raise TidyuqError(
                f"With an offset, CatBoost's classes must be sorted, not {listing(order)}. "
                "Reorder `class_names` or `class_weights`."
            )
        if held_out is not None:
            options["eval_set"] = loaded("catboost", "Pool")[0](
                readable(held_out.x),
                held_out.y,
                weight=held_out.weights,
                baseline=held_out.offset,
                **{key: list(settings[key]) for key in _KINDS_OF_COLUMNS if key in settings},
            )
        call_weighted(booster, "fit", readable(rows.x), rows.y, rows.weights, **options)

    def predict(self, booster: Any, x: Any, *, classifies: bool) -> Floats:
        x = readable(x)
        if not self.is_native(booster):
            return np.asarray(booster.predict_proba(x) if classifies else booster.predict(x))
        # The native model predicts on the scale of the link unless it is told otherwise.
        has_log_link = self.objective(booster) in ("poisson", "tweedie")
        kind = "Probability" if classifies else "Exponent" if has_log_link else "RawFormulaVal"
        return np.asarray(booster.predict(x, prediction_type=kind))

    def sum_of_trees(self, booster: Any, x: Any) -> Floats:
        return np.asarray(booster.predict(readable(x), prediction_type="RawFormulaVal"))


def _chosen(keys: Any, columns: Sequence[Name]) -> list[Name]:
    """The columns that a setting lists, by name or by position."""
    known: dict[Any, Name] = dict(enumerate(columns)) | {str(name): name for name in columns}
    keys = [] if keys is None else list(keys)
    if absent := [key for key in keys if key not in known]:
        raise TidyuqError(
            f"CatBoost's settings name the column {listing(absent)}, but it gets "
            f"{listing(columns)}. Check the spelling, and the `predictors` of `tq.variables`."
        )
    return [known[key] for key in keys]


def _as_text(labels: Labels, missing: str) -> Labels:
    """The levels as CatBoost spells them, with no missing values."""
    pairs = zip(labels.levels, labels.names, strict=True)
    texts = Labels.of(
        [*(str(int(one)) if type(one) is bool else name for one, name in pairs), missing]
    )
    return replace(texts[labels.codes], declared=True)
