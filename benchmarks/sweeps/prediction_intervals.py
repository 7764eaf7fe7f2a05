"""Prediction intervals and sets, their metrics, and comparisons of methods and models."""

import math
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd
from harness import Case, columns, linear_data
from scipy import stats
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

import tidyuq as tq

LEVEL = 0.9
LINE = tq.workflow("y ~ .", tq.linear_reg())
CLASSES = np.array(list("abcde"))
PROBABILITIES = [f".pred_{one}" for one in CLASSES]


def margin_of(scores):
    rank = math.ceil((len(scores) + 1) * LEVEL)
    return np.partition(scores, rank - 1)[rank - 1] if rank <= len(scores) else np.inf


def around(centre, margin):
    bounds = {"lower": centre - margin, "upper": centre + margin}
    return pd.DataFrame({"pred": centre, **bounds, "level": LEVEL})


def regression(n, p, build, seed):
    x, eta = linear_data(n, p, seed)
    return build(columns(x, y=eta + np.random.default_rng(seed + 9).normal(size=n)))


def arrays(data):
    return data.drop(columns="y").to_numpy(), data["y"].to_numpy()


def predictions(n, build, seed, **others):
    random = np.random.default_rng(seed)
    centre, errors = random.normal(size=(2, n))
    return build(
        {
            "y": centre + errors,
            ".pred": centre,
            ".pred_lower": centre - 1.5,
            ".pred_upper": centre + 1.5,
            **others,
            "site": np.array([f"site {at}" for at in range(20)])[random.integers(20, size=n)],
            "ratio": random.exponential(size=n),
        }
    )


def probabilities(n, build, seed):
    random = np.random.default_rng(seed)
    logits = 2 * random.normal(size=(n, len(CLASSES)))
    y = CLASSES[(logits + random.gumbel(size=logits.shape)).argmax(axis=1)]
    return build({"y": y, **dict(zip(PROBABILITIES, softmax(logits, axis=1).T, strict=True))})


def split_columns(options, n, build):
    cal, new = predictions(n, build, 1), predictions(n, build, 2)

    def plain():
        errors = (cal["y"] - cal[".pred"]).abs()
        if "by" in options:
            margin = new["site"].map(errors.groupby(cal["site"]).agg(margin_of))
        elif "likelihood_ratio" in options:
            order = np.argsort(errors.to_numpy())
            reached = cal["ratio"].to_numpy()[order].cumsum()
            places = reached.searchsorted(LEVEL * (reached[-1] + new["ratio"]))
            margin = np.append(errors.to_numpy()[order], np.inf)[places]
        else:
            margin = margin_of(errors)
        return around(new[".pred"], margin)

    return lambda: tq.int_conformal_split(cal, truth="y", **options).predict(
        new, level=LEVEL
    ), plain


def split_fit(p, n, build):
    train, cal, new = (regression(n, p, build, seed) for seed in range(3))
    fit, model = (
        LINE.fit(train),
        LinearRegression().fit(*arrays(regression(50, p, pd.DataFrame, 0))),
    )

    def plain():
        x, y = arrays(cal)
        return around(model.predict(arrays(new)[0]), margin_of(abs(y - model.predict(x))))

    return lambda: tq.int_conformal_split(cal, fit).predict(new, level=LEVEL), plain


def analytic(p, n, build):
    import statsmodels.api as sm

    train, new = regression(min(n, 5000), p, build, 1), regression(n, p, build, 2)
    fit, (x, y) = LINE.fit(train), arrays(regression(min(n, 5000), p, pd.DataFrame, 1))
    results = sm.OLS(y, sm.add_constant(x)).fit()
    return (
        lambda: tq.int_analytic(fit).predict(new, level=LEVEL),
        lambda: results.get_prediction(sm.add_constant(arrays(new)[0])).summary_frame(1 - LEVEL),
    )


def plus_bounds(pairs, x, y, new):
    """CV+, or its form after bootstraps, from a training × new matrix."""
    times, own, others = np.zeros(len(y)), np.zeros(len(y)), np.zeros((len(y), len(new)))
    for inside, outside in pairs:
        model = LinearRegression().fit(x[inside], y[inside])
        times[outside] += 1
        own[outside] += model.predict(x[outside])
        others[outside] += model.predict(new)
    errors, others = abs(y - own / times)[:, None], others / times[:, None]
    return np.quantile(others - errors, 1 - LEVEL, axis=0), np.quantile(
        others + errors, LEVEL, axis=0
    )


def cross(resample, n, build, **options):
    train, new = regression(n, 10, build, 1), regression(n, 10, build, 2)
    pairs = [(one.in_id, one.out_id) for one in resample(train, seed=1)["splits"]]

    def ours():
        fits = tq.fit_resamples(resample(train, seed=1), LINE)
        return tq.int_conformal_cv(fits, **options).predict(new, level=LEVEL)

    return ours, lambda: plus_bounds(pairs, *arrays(train), arrays(new)[0])


def quantile_columns(n, build):
    cal, new = predictions(n, build, 1), predictions(n, build, 2)

    def plain():
        margin = margin_of(np.maximum(cal[".pred_lower"] - cal["y"], cal["y"] - cal[".pred_upper"]))
        lower, upper = new[".pred_lower"] - margin, new[".pred_upper"] + margin
        return pd.DataFrame({"pred": new[".pred"], "lower": lower, "upper": upper, "level": LEVEL})

    return lambda: tq.int_conformal_quantile(cal, truth="y", level=LEVEL).predict(new), plain


def quantile_models(n, build):
    train, cal, new = (regression(n, 5, build, seed) for seed in range(3))
    fit = LINE.fit(train)

    def plain():
        low, high = (
            HistGradientBoostingRegressor(loss="quantile", quantile=one, max_depth=4).fit(
                *arrays(train)
            )
            for one in (0.05, 0.95)
        )
        (x, y), others = arrays(cal), arrays(new)[0]
        margin = margin_of(np.maximum(low.predict(x) - y, y - high.predict(x)))
        return low.predict(others) - margin, high.predict(others) + margin

    return lambda: tq.int_conformal_quantile(cal, fit, train_data=train, level=LEVEL).predict(
        new
    ), plain


def full(n, build):
    train, new = regression(n, 10, build, 1), regression(5, 10, build, 2)

    def plain():
        (x, y), bounds = arrays(train), []
        for row in arrays(new)[0]:
            design = np.c_[np.ones(n + 1), np.vstack([x, row])]
            grid = np.linspace(y.min(), y.max(), 100)
            outcomes = np.vstack([np.tile(y[:, None], 100), grid])
            errors = abs(outcomes - design @ np.linalg.lstsq(design, outcomes, rcond=None)[0])
            kept = grid[(errors[:-1] < errors[-1]).sum(axis=0) < (n + 1) * LEVEL]
            bounds.append([kept.min(), kept.max()])
        return bounds

    return lambda: tq.int_conformal_full(train, LINE).predict(new, level=LEVEL), plain


def adaptive(n, build):
    days = predictions(n, build, 1)

    def plain():
        errors, margins, working = (
            (days["y"] - days[".pred"]).abs().to_numpy(),
            np.full(n, np.inf),
            LEVEL,
        )
        for day in range(10, n):
            if working < 1:
                margins[day] = np.quantile(errors[max(day - 500, 0) : day], working)
            working += 0.005 * ((errors[day] > margins[day]) - (1 - LEVEL))
        return around(days[".pred"], margins)

    return lambda: tq.int_conformal_adaptive(days, "y", level=LEVEL), plain


def sets(score, n, build):
    cal, new = probabilities(n, build, 1), probabilities(n, build, 2)

    def scores(data):
        p = data[PROBABILITIES].to_numpy()
        if score == "lac":
            return 1 - p
        order = np.argsort(-p, axis=1)
        running = np.take_along_axis(p, order, axis=1).cumsum(axis=1)
        return np.take_along_axis(running, order.argsort(axis=1), axis=1) - p

    def plain():
        own = scores(cal)[np.arange(n), pd.Categorical(cal["y"], CLASSES).codes]
        members = (scores(new) <= margin_of(own)).tolist()
        return [tuple(compress("abcde", row)) for row in members]

    return lambda: tq.set_conformal(cal, "y", score=score).predict(new, level=LEVEL), plain


def interval_metrics(by, n, build):
    data = predictions(n, build, 1, **{".level": np.full(n, LEVEL)})

    def plain():
        y, lower, upper = data["y"], data[".pred_lower"], data[".pred_upper"]
        miss, width = (lower - y).clip(0) + (y - upper).clip(0), upper - lower
        rows = pd.DataFrame({"coverage": miss == 0, "width": width, "score": width + 20 * miss})
        return rows.groupby([data[name] for name in (".level", by) if name]).mean()

    return lambda: tq.int_metrics(data, "y", by=by), plain


def set_figures(n, build):
    data = probabilities(n, build, 1)
    data = tq.set_conformal(data, "y").augment(data, level=LEVEL)

    def plain():
        held = [y in one for y, one in zip(data["y"].tolist(), data[".pred_set"], strict=True)]
        return np.mean(held), data[".pred_set"].map(len).mean()

    return lambda: tq.set_metrics(data, "y"), plain


def validate(n, build):
    data = regression(n, 10, build, 1)

    def plain():
        (x, y), coverage = arrays(data), []
        for inside, outside in KFold(5).split(x):
            fitted, held = np.split(inside, [len(inside) * 3 // 4])
            model = LinearRegression().fit(x[fitted], y[fitted])
            margin = margin_of(abs(y[held] - model.predict(x[held])))
            lower, upper = plus_bounds(KFold(10).split(inside), x[inside], y[inside], x[outside])
            coverage.append(np.mean(abs(y[outside] - model.predict(x[outside])) <= margin))
            coverage.append(np.mean((lower <= y[outside]) & (y[outside] <= upper)))
        return coverage

    def ours():
        return tq.collect_metrics(tq.int_validate(tq.vfold_cv(data, 5, seed=1), LINE, level=LEVEL))

    return ours, plain


def compare(resample, n, build):
    folds = resample(regression(n, 2, build, 1))
    fits = {
        term: tq.fit_resamples(folds, tq.workflow(f"y ~ {term}", tq.linear_reg()), metrics=tq.rmse)
        for term in ("x0", "x1")
    }
    held_out = [tq.collect_predictions(one) for one in fits.values()]

    def plain():
        first, second = (
            ((one["y"] - one[".pred"]) ** 2).groupby(one["id"]).mean() ** 0.5 for one in held_out
        )
        gaps = second - first
        return stats.t.interval(0.95, 9, gaps.mean(), gaps.std() * math.sqrt(1 / 10 + 1 / 9))

    return lambda: tq.compare_metrics(fits), plain


CASES = [
    Case("int_analytic", "least squares, 10 columns", partial(analytic, 10)),
    Case("int_analytic", "least squares, 800 columns", partial(analytic, 800), (3000,)),
    Case("int_conformal_split", "columns", partial(split_columns, {})),
    Case("int_conformal_split", "20 groups", partial(split_columns, {"by": "site"})),
    Case("int_conformal_split", "weighted", partial(split_columns, {"likelihood_ratio": "ratio"})),
    Case("int_conformal_split", "a fit, 10 columns", partial(split_fit, 10)),
    Case("int_conformal_split", "a fit, 1,500 columns", partial(split_fit, 1500), (500,)),
    Case("int_conformal_cv", "10 folds", partial(cross, tq.vfold_cv), (500, 3000)),
    Case(
        "int_conformal_cv",
        "30 bootstraps",
        partial(cross, partial(tq.bootstraps, times=30)),
        (500, 2000),
    ),
    Case("int_conformal_quantile", "columns", quantile_columns),
    Case("int_conformal_quantile", "boosted trees", quantile_models, (500,)),
    Case("int_conformal_full", "least squares, 5 new rows", full, (500, 20_000)),
    Case("int_conformal_adaptive", "one series", adaptive, (500, 10_000)),
    Case("set_conformal", "LAC, 5 classes", partial(sets, "lac")),
    Case("set_conformal", "APS, 5 classes", partial(sets, "aps"), (500, 200_000)),
    Case("int_metrics", "one level", partial(interval_metrics, None)),
    Case("int_metrics", "20 groups", partial(interval_metrics, "site")),
    Case("set_metrics", "5 classes", set_figures),
    Case("int_validate", "split and CV+, 5 folds", validate, (500, 3000)),
    Case("compare_metrics", "two models, 10 folds", partial(compare, partial(tq.vfold_cv, seed=1))),
    Case(
        "compare_metrics",
        "two models, a window for each row",
        partial(compare, partial(tq.sliding_window, lookback=200, assess_stop=7)),
        (20_000,),
    ),
]
