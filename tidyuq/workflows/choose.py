"""Choosing the best candidate, and how much of its score is owed to luck."""

from dataclasses import dataclass
from itertools import compress
from typing import Literal, Self

import numpy as np

from tidyuq._core.arrays import blocks
from tidyuq._core.checks import check_choice, check_count, counted, listing
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.seeds import Purpose, generator, resolve_seed
from tidyuq._core.summaries import mean_of_defined
from tidyuq._frames import AnyFrame, Table
from tidyuq.metrics.engine import Metric, metric_labels
from tidyuq.predictions import Predictions
from tidyuq.predictions.columns import LEVEL
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.metric_table import MetricTable
from tidyuq.workflows.result_columns import METRICS, results_of
from tidyuq.workflows.results import Results, metrics_among
from tidyuq.workflows.scores import Scores
from tidyuq.workflows.workflow import Workflow


@dataclass(frozen=True, eq=False)
class Ranking:
    """The candidates' scores by one metric."""

    scores: Scores
    means: Floats
    std_errors: Floats
    eligible: Bools
    """Those with a score in as many splits as any. The others may have skipped the hard ones."""

    @classmethod
    def of(cls, scores: Scores) -> Self:
        with np.errstate(invalid="ignore"):  # an infinite mean has no standard error
            means, counts, std_errors = scores.summary(0)
        name, eligible = scores.metric.name, counts == counts.max()
        if not counts.any():
            raise TidyuqError(
                f"No candidate has a value of {name}, which is undefined when "
                f"{scores.metric.undefined_when}. Choose another metric."
            )
        if not eligible.all():
            others = (one.name for one in compress(scores.results.candidates, ~eligible))
            warn(
                f"In some splits or all, there is no {name} for {listing(others)}, which therefore "
                "cannot win. `collect_notes` lists any fits that failed."
            )
        _warn_of_unequal_tasks(scores.metric, scores.results)
        return cls(scores, means, std_errors, eligible)

    @property
    def losses(self) -> Floats:
        """To 12 digits, since equal scores that are added in another order round differently."""
        digits, powers = np.frexp(self.scores.metric.as_loss(self.means))
        return np.asarray(np.ldexp(digits.round(12), powers))

    @property
    def order(self) -> Ints:
        """From the best to the worst. Of equals, the one given first."""
        return np.lexsort([self.losses, ~self.eligible])

    @property
    def best(self) -> int:
        return int(self.order[0])

    def first_within_one_se(self) -> int:
        """The rule of Breiman, Friedman, Olshen and Stone (1984)."""
        error = self.std_errors[self.best]
        if np.isnan(error):  # there is one assessment set, so its rows must tell
            estimate = self.scores.estimates(0)[self.best]
            error = 0.0 if estimate is None else np.nan_to_num(estimate.jackknife.std_error)
        return int((self.eligible & (self.losses <= self.losses[self.best] + error)).argmax())


def _warn_of_unequal_tasks(metric: Metric, results: Results) -> None:
    """A candidate can improve some metrics just by deciding or promising less than its rivals."""
    rivals = dict(zip((one.name for one in results.candidates), results.specimen, strict=True))
    wary = [name for name, rows in rivals.items() if _abstains(rows)]
    if metric.reads == "class" and wary and len(rivals) > 1:
        warn(
            f"The {metric.name} of {listing(wary)} is for the rows that it decides, so abstaining "
            "more can win. Read it with `reportable_rate`, or rank by a metric of all rows."
        )
    levels = sorted({rows.level for rows in rivals.values() if rows.level is not None})
    if metric.reads in ("lower", "set") and len(levels) > 1:
        warn(
            f"The candidates have the levels {listing(levels)}, and a lower level alone gives a "
            f"better {metric.name}. Give them one `level`, or rank by another metric."
        )


def _abstains(rows: Predictions) -> bool:
    return rows.abstentions is not None and bool(rows.abstentions.any())


def comparable(
    result: Resamples, metric: object, *, several: bool = False, argument: str = "result"
) -> MetricTable:
    """A result's scores on the rows that all candidates predict, by one metric or by `several`."""
    results = results_of(result, METRICS, argument)
    if LEVEL in results.keys:
        raise TidyuqError(
            "Intervals of different methods and levels have no single ranking. Use "
            "`compare_metrics`."
        )
    if metric is None:
        chosen = [one for one in results.metrics if one.better] or list(results.metrics)
    else:
        chosen = metrics_among(results.metrics, metric)
    if len(chosen) > 1 and not several and metric is not None:
        raise TidyuqError(f"`metric` must be one metric, not {listing(m.name for m in chosen)}.")
    chosen = chosen if several else chosen[:1]
    if results.has_unshared:
        count = len(np.unique(results.held_out.rows[results.unshared]))
        warn(
            f"Only some candidates predict {counted(count, 'row')}, so all are compared on the "
            "other rows, and scores differ from those of `collect_metrics`. To compare them on "
            "every row, impute missing predictors in a pipeline."
        )
    return MetricTable.of(results.on_shared_rows(), metrics=chosen)


def show_best(result: Resamples, metric: object = None, n: int = 5) -> AnyFrame:
    """The candidates with the best held-out scores.

    All are scored on the rows that every one of them predicts. One that has no score in some
    split, as when its fit failed, comes after those that do.

    Parameters
    ----------
    result : Resamples
        The result of `tune_grid`, or of `fit_resamples` with several workflows.
    metric : str or metric, optional
        The name of one of the result's metrics, by default the first; or any metric function.
    n : int
        How many to show.

    Returns
    -------
    DataFrame
        The columns of `collect_metrics`, with the best first. The best score is too good, since
        the winner was lucky: see `selection_bias`.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> tree = tq.workflow("compressive_strength ~ .", DecisionTreeRegressor())
    >>> folds = tq.vfold_cv(tq.datasets.concrete(), seed=1)
    >>> tuned = tq.tune_grid(folds, tree, {"max_depth": [1, 2, 4]})
    >>> tq.show_best(tuned, "rmse", n=2)[[".config", "max_depth", "mean"]].round()
      .config  max_depth  mean
    0  Model3          4   9.0
    1  Model2          2  12.0
    """
    n, scores = check_count(n, "n"), comparable(result, metric)
    rows, table = Ranking.of(scores.scores[0]).order[:n], Table.of(scores.frame(summarize=True))
    return table.backend.build({name: table.series(name, rows) for name in table.names})


def select_best(
    result: Resamples, metric: object = None, *, rule: Literal["best", "one_se"] = "best"
) -> Workflow:
    """The workflow that wins, with its parameters set and ready to fit.

    It keeps any `weights` that it was tuned with, and uses them unless a call names others.

    Parameters
    ----------
    result : Resamples
        The result of `tune_grid`, or of `fit_resamples` with several workflows.
    metric : str or metric, optional
        As in `show_best`.
    rule : {"best", "one_se"}
        ``"one_se"`` takes the first candidate, in the order given, that is within one standard
        error of the best. So list the simplest first.

    Returns
    -------
    Workflow

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.linear_model import Ridge
    >>> data = tq.datasets.concrete()
    >>> ridge = tq.workflow("compressive_strength ~ .", Ridge())
    >>> tuned = tq.tune_grid(tq.vfold_cv(data, seed=1), ridge, {"alpha": [1e7, 1e5, 1e3]})
    >>> tq.select_best(tuned, "rmse", rule="one_se").fit(data).model.alpha
    100000.0
    """
    check_choice(rule, "rule", ("best", "one_se"))
    ranking = Ranking.of(comparable(result, metric).scores[0])
    winner = ranking.best if rule == "best" else ranking.first_within_one_se()
    configuration = ranking.scores.results.candidates[winner].configuration
    if configuration is None:
        raise TidyuqError(
            "`result` compares calibrators, and holds no workflow. See the best with `show_best`, "
            "or let `add_calibration` choose."
        )
    return configuration.workflow


def selection_bias(
    tuned: Resamples, *, metrics: object = None, times: int = 500, seed: int | None = None
) -> AnyFrame:
    """The winner's score, and what is left of it after allowing for the choice.

    The best of many scores is too good, since the winner was also lucky. This bootstraps the
    held-out predictions, chooses a winner on the rows drawn, and scores it on the others
    (Tsamardinos, Greasidou and Borboudakis 2018). Nothing is refitted. Groups are drawn whole,
    a series in runs, and a row with all of its predictions. The bootstrap's spread is
    widened as in `collect_metrics`, because each row also trains the other splits' fits.

    Parameters
    ----------
    tuned : Resamples
        The result of `tune_grid`, or of `fit_resamples` with several workflows.
    metrics : str, metric, metric set or list, optional
        By default, those of the result. Each chooses its own winner.
    times : int
        The number of bootstraps.
    seed : int, optional
        By default, the table's seed.

    Returns
    -------
    DataFrame
        For each ``.metric``, the winner's ``.config`` and parameters, its score as ``best``, and
        as ``corrected`` the score to expect on new rows from a model that is chosen in this way.

    Examples
    --------
    >>> import numpy as np, pandas as pd, tidyuq as tq
    >>> random = np.random.default_rng(1)
    >>> noise = pd.DataFrame(random.normal(size=(100, 20))).add_prefix("x")
    >>> noise["y"] = random.permutation([0, 1] * 50)
    >>> models = {x: tq.workflow(f"y ~ {x}", tq.logistic_reg()) for x in noise.columns[:20]}
    >>> fits = tq.fit_resamples(tq.vfold_cv(noise, strata="y", seed=1), models)
    >>> tq.selection_bias(fits, metrics="accuracy")[["best", "corrected"]].round(1)
       best  corrected
    0   0.6        0.5
    """
    times = check_count(times, "times")
    table = comparable(tuned, metrics, several=True, argument="tuned")
    results, rankings = table.results, [Ranking.of(one) for one in table.scores]
    seed = resolve_seed((results.splits.scheme.seed or 0) if seed is None else seed)
    winners = np.array([one.best for one in rankings])
    return results.splits.table.backend.build(
        {
            **metric_labels([one.metric for one in table.scores], results.held_out.predictions),
            **results.key_columns(winners),
            "best": np.array([one.means[one.best] for one in rankings]),
            "corrected": np.array([_corrected(one, times, seed) for one in rankings]),
        }
    )


def _corrected(ranking: Ranking, times: int, seed: int) -> float:
    """The mean score, on the rows left out of a bootstrap, of the winner on the rows drawn."""
    results, metric = ranking.scores.results, ranking.scores.metric
    rivals = [one.predictions for one in compress(results.candidates, ranking.eligible)]
    if not len(entries := np.flatnonzero(np.all([one.complete() for one in rivals], axis=0))):
        return np.nan
    units, rows = results.units(entries), [one.take(entries) for one in rivals]
    scorers, count = [metric.scorer(one) for one in rows], int(units.max()) + 1
    random, (inside, outside) = generator(seed, Purpose.METHOD), np.empty((2, len(rows), times))
    for block in blocks(times, len(entries)):
        drawn = random.multinomial(count, np.full(count, 1 / count), block.stop - block.start)
        copies = drawn.take(units, axis=1)
        for values, own in ((inside, copies), (outside, copies == 0)):
            weights = own * rows[0].row_weights
            values[:, block] = [score(weights) for score in scorers]
    # Pooled rows are not scored quite as folds are, so each candidate's scores are moved to have
    # its reported mean. A winner that always wins then keeps its score exactly. They are also
    # stretched, since rows that train each other's fits share luck that no bootstrap of them sees.
    means, stretch = ranking.means[ranking.eligible, None], ranking.scores.stretch
    for one in (inside, outside):
        one[:] = means + stretch * (one - mean_of_defined(one, axis=1)[:, None])
    losses = metric.as_loss(inside)
    chosen = outside[losses.argmin(axis=0), np.arange(times)]
    mean = mean_of_defined(chosen[np.isfinite(losses).any(axis=0)], axis=0)
    return float(np.clip(mean, *metric.limits))
