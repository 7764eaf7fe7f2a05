"""Bootstrap intervals, beside loops over NumPy's and scikit-learn's own routines."""

from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
from arch.bootstrap import CircularBlockBootstrap
from harness import Case, columns, linear_data
from scipy import special, stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score

import tidyuq as tq

TIMES = 40
TAILS = [0.025, 0.975]
LINE = tq.workflow("y ~ x0 + x1 + x2", tq.linear_reg())
PREDICTORS = ["x0", "x1", "x2"]
WIDE = [f"x{at}" for at in range(1500)]


def case(functions: str, detail: str, ours, plain, sizes=(500, 500_000), p=3) -> Case:
    def prepare(n, build):
        (x, eta), random = linear_data(n, p, seed=1), np.random.default_rng(2)
        data = columns(x, y=eta + random.normal(size=n), eta=eta, p=special.expit(eta))
        data |= {"event": (random.random(n) < data["p"]) * 1, "w": random.integers(1, 4, n)}
        data |= {"site": np.arange(n) // 10, "arm": random.choice(list("abcd"), n)}
        return partial(ours, build(data)), partial(plain, pd.DataFrame(data))

    return Case(functions, detail, prepare, sizes)


def boots(frame):
    return tq.bootstraps(frame, TIMES, seed=1)


def fits(frame, workflow=LINE, metrics=None):
    return tq.fit_resamples(boots(frame), workflow, metrics=metrics)


def draws(n: int):
    random = np.random.default_rng(1)
    return (random.integers(n, size=n) for _ in range(TIMES))


def design(frame) -> tuple[np.ndarray, np.ndarray]:
    return np.column_stack([np.ones(len(frame)), frame[PREDICTORS]]), frame["y"].to_numpy()


def plain_auc(frame):
    y, p, w = (frame[name].to_numpy() for name in ("event", "p", "w"))
    found = [roc_auc_score(y[at], p[at], sample_weight=w[at]) for at in draws(len(y))]
    return np.quantile(found, TAILS)


def plain_by_arm(frame):
    errors = frame.assign(error=(frame["y"] - frame["eta"]).abs())[["arm", "error"]]
    found = [errors.iloc[at].groupby("arm")["error"].mean() for at in draws(len(frame))]
    return pd.DataFrame(found).quantile(TAILS)


def plain_student_rmse(frame):
    def with_error(squares):
        parts = np.array_split(np.arange(len(squares)), 25)
        left_out = [np.delete(squares, part).mean() ** 0.5 for part in parts]
        return squares.mean() ** 0.5, np.std(left_out) * 24**0.5

    squares = (frame["y"] - frame["eta"]).to_numpy() ** 2
    return plain_student(with_error(squares), [with_error(squares[at]) for at in draws(len(frame))])


def plain_student(original, replicates):
    (estimate, error), (estimates, errors) = original, np.swapaxes(replicates, 0, 1)
    return estimate - np.quantile((estimates - estimate) / errors, TAILS[::-1], axis=0) * error


def least_squares(x, y, clusters=None):
    """The coefficients and their standard errors."""
    inverse = np.linalg.inv(x.T @ x)
    coefficients = inverse @ (x.T @ y)
    residuals = y - x @ coefficients
    if clusters is None:
        return coefficients, np.sqrt(np.diag(inverse) * residuals.var(ddof=x.shape[1]))
    scores = np.array([np.bincount(clusters, column * residuals) for column in x.T])
    return coefficients, np.linalg.norm(inverse @ scores, axis=1)


def plain_coefficients(frame):
    x, y = design(frame)
    return plain_student(least_squares(x, y), [least_squares(x[at], y[at]) for at in draws(len(y))])


def plain_clustered(frame):
    (x, y), sites = design(frame), frame["site"].to_numpy()
    members = np.arange(len(y)).reshape(-1, 10)
    resamples = (members[at].ravel() for at in draws(len(members)))
    replicates = [least_squares(x[at], y[at], sites) for at in resamples]
    return plain_student(least_squares(x, y, sites), replicates)


def mean_outcome(rows):
    return rows["y"].mean()


def plain_bca_of_frames(frame):
    def statistic(at):
        return mean_outcome(frame.iloc[at])

    return stats.bootstrap((np.arange(len(frame)),), statistic, n_resamples=TIMES, rng=1)


def plain_slopes(frame, x, resamples, weights=None):
    y, line = frame["y"].to_numpy(), LinearRegression()
    found = [
        line.fit(x[at], y[at], None if weights is None else weights[at]).coef_ for at in resamples
    ]
    return np.quantile(found, TAILS, axis=0)


def by_arm(frame):
    drawn = tq.bootstraps(frame, TIMES, strata="arm", seed=1)
    return tq.int_pctl(
        tq.fit_resamples(
            drawn, tq.workflow("y ~ x0 + arm", tq.linear_reg()), weights=tq.sampling_weights("w")
        )
    )


def plain_slopes_by_arm(frame):
    x = pd.get_dummies(frame[["x0", "arm"]], drop_first=True).to_numpy(float)
    parts, random = frame.groupby("arm").indices.values(), np.random.default_rng(1)
    drawn = (np.concatenate([random.choice(one, len(one)) for one in parts]) for _ in range(TIMES))
    return plain_slopes(frame, x, drawn, frame["w"].to_numpy())


def wide(frame):
    workflow = tq.workflow(tq.variables("y", WIDE), tq.linear_reg())
    return tq.int_pctl(tq.fit_resamples(tq.bootstraps(frame, 3, seed=1), workflow))


def plain_wide(frame):
    return plain_slopes(frame, frame[WIDE].to_numpy(), islice(draws(len(frame)), 3))


def in_blocks(frame):
    drawn = tq.block_bootstraps(frame, TIMES, block_length=10, seed=1)
    return tq.int_pctl(tq.fit_resamples(drawn, LINE))


def plain_blocks(frame):
    drawn = CircularBlockBootstrap(10, np.arange(len(frame)), seed=1).bootstrap(TIMES)
    return plain_slopes(frame, frame[PREDICTORS].to_numpy(), (one[0][0] for one in drawn))


def rmse_in_blocks(frame):
    drawn = tq.block_bootstraps(frame, 200, block_length=50, seed=1)
    return tq.int_pctl(drawn, tq.rmse, truth="y", estimate="eta")


def plain_rmse_in_blocks(frame):
    squares, random = (frame["y"] - frame["eta"]).to_numpy() ** 2, np.random.default_rng(1)
    starts = random.integers(len(frame) - 49, size=(200, len(frame) // 50, 1))
    return np.quantile([squares[one + np.arange(50)].mean() ** 0.5 for one in starts], TAILS)


def band(frame):
    drawn = tq.fit_resamples(tq.bootstraps(frame[:1000], 1000, seed=1), LINE)
    return tq.int_boot_conf(drawn, simultaneous=True).predict(frame)


def plain_band(frame):
    """Sup-t, without the spread of each resample or the pointwise bounds that ours must hold."""
    x, y = design(frame)
    count = min(len(y), 1000)
    drawn = np.random.default_rng(1).integers(count, size=(1000, count))
    curves = np.array([np.linalg.lstsq(x[at], y[at])[0] for at in drawn]) @ x.T
    mean, spread = curves.mean(axis=0), curves.std(axis=0)
    reach = np.quantile(abs((curves - mean) / spread).max(axis=1), 0.95) * spread
    return mean - reach, mean + reach


def plain_bca(frame):
    return stats.bootstrap((frame["y"],), np.mean, n_resamples=TIMES, batch=50, rng=1)


def plain_predictions(frame, model, outcome="y"):
    x, y = frame[PREDICTORS].to_numpy(), frame[outcome].to_numpy()
    predict = getattr(model, "predict_proba", model.predict)
    for at in draws(len(y)):
        model.fit(x[at], y[at])
        yield at, predict(x)


def plain_confidence(frame):
    found = plain_predictions(frame, LogisticRegression(C=np.inf), "event")
    return np.quantile([chances[:, 1] for _, chances in found], TAILS, axis=0)


def plain_prediction(frame):
    """One residual for each fit and row, which gives far noisier bounds than `int_boot_pred`'s."""
    y, random, sums = frame["y"].to_numpy(), np.random.default_rng(2), []
    for at, means in plain_predictions(frame, LinearRegression()):
        sums.append(means + random.choice(np.delete(y - means, at), len(y)))
    return np.quantile(sums, TAILS, axis=0)


def plain_optimism(frame):
    y = frame["y"].to_numpy()
    squares = ((at, (y - means) ** 2) for at, means in plain_predictions(frame, LinearRegression()))
    found = [[one[at].mean(), one.mean(), np.delete(one, at).mean()] for at, one in squares]
    return np.sqrt(found).mean(axis=0)


def wild(frame):
    drawn = tq.parametric_bootstraps(frame, LINE, TIMES, method="wild", seed=1)
    return tq.int_pctl(tq.fit_resamples(drawn, LINE))


def plain_wild(frame):
    x, y, random = frame[PREDICTORS].to_numpy(), frame["y"].to_numpy(), np.random.default_rng(1)
    means = LinearRegression().fit(x, y).predict(x)
    outcomes = (means + (y - means) * random.choice([-1, 1], len(y)) for _ in range(TIMES))
    return np.quantile([LinearRegression().fit(x, one).coef_ for one in outcomes], TAILS, axis=0)


CHANCES = tq.workflow("event ~ x0 + x1 + x2", tq.logistic_reg())
COEFFICIENTS = partial(tq.reg_intervals, formula="y ~ x0 + x1 + x2", times=TIMES, seed=1)
MODEL_BOUND = (500, 100_000)

CASES = [
    case(
        "int_pctl",
        f"weighted AUC, {TIMES} resamples",
        lambda frame: tq.int_pctl(
            boots(frame), tq.roc_auc, truth="event", estimate="p", weights=tq.sampling_weights("w")
        ),
        plain_auc,
        (500, 50_000),
    ),
    case(
        "int_pctl",
        "MAE by a category",
        lambda frame: tq.int_pctl(boots(frame), tq.mae, truth="y", estimate="eta", by="arm"),
        plain_by_arm,
        MODEL_BOUND,
    ),
    case(
        "int_t",
        "RMSE, with a jackknife",
        lambda frame: tq.int_t(boots(frame), tq.rmse, truth="y", estimate="eta"),
        plain_student_rmse,
    ),
    case(
        "int_bca",
        "a function of the frame",
        lambda frame: tq.int_bca(boots(frame), mean_outcome),
        plain_bca_of_frames,
        (500, 3000),
    ),
    case(
        "int_bca",
        "the same, beside a vectorised mean",
        lambda frame: tq.int_bca(boots(frame), mean_outcome),
        plain_bca,
        (500, 10_000),
    ),
    case(
        "int_bca",
        "a mean as `y ~ 1`, beside a vectorised mean",
        lambda frame: tq.int_bca(fits(frame, tq.workflow("y ~ 1", tq.linear_reg()))),
        plain_bca,
        (500, 10_000),
    ),
    case(
        "int_pctl",
        "slopes, with a category, strata and weights",
        by_arm,
        plain_slopes_by_arm,
        MODEL_BOUND,
    ),
    case("int_pctl", "1,500 slopes, 3 resamples", wide, plain_wide, (3000,), p=len(WIDE)),
    case("int_pctl", "slopes, in blocks", in_blocks, plain_blocks, MODEL_BOUND),
    case("int_pctl", "RMSE, 200 resamples of blocks", rmse_in_blocks, plain_rmse_in_blocks),
    case("reg_intervals", "least squares", COEFFICIENTS, plain_coefficients),
    case(
        "reg_intervals",
        "clusters",
        partial(COEFFICIENTS, group="site"),
        plain_clustered,
        MODEL_BOUND,
    ),
    case(
        "int_boot_conf",
        "logistic regression",
        lambda frame: tq.int_boot_conf(fits(frame, CHANCES)).predict(frame),
        plain_confidence,
        MODEL_BOUND,
    ),
    case("int_boot_conf", "a band from 1,000 fits", band, plain_band, (500, 20_000)),
    case(
        "int_boot_pred",
        "least squares",
        lambda frame: tq.int_boot_pred(fits(frame)).predict(frame),
        plain_prediction,
        MODEL_BOUND,
    ),
    case(
        "optimism",
        "RMSE",
        lambda frame: tq.optimism(fits(frame, metrics=tq.rmse)),
        plain_optimism,
        MODEL_BOUND,
    ),
    case("parametric_bootstraps", "wild, with the fits", wild, plain_wild, MODEL_BOUND),
]
