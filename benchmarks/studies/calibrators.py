"""How close calibrators come to the true probabilities, and the bands of calibration curves."""

import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from harness import table_head, table_row
from populations import population
from scipy.special import expit, logit, softmax
from simulation import AT_LEAST, LEVELS, NOISE, SIZES, Promise, Study
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tidyuq as tq

# From scores to the true probability or mean. Each is in the family of some calibrator.
TRUTHS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "calibrated": lambda s: s,
    "line in logit": lambda s: expit(0.5 * logit(s) - 0.5),
    "line in probability": lambda s: expit(4 * s - 3),
    "beta curve": lambda s: expit(0.3 * np.log(s) - 1.2 * np.log1p(-s) - 1),
    "temperature": lambda s: expit(logit(s) / 2.5),
    "wave in logit": lambda s: expit(0.6 * logit(s) + 0.6 * np.sin(logit(s)) - 0.5),
    "steps": lambda s: 0.1 + 0.4 * (s > 0.5) + 0.2 * (s > 0.85),
    "line in margin": lambda s: expit(0.5 * s - 0.5),
    "class temperature": lambda s: softmax(np.log(s) / 2.5, axis=1),
    "class matrix": lambda s: softmax(np.log(s) * [0.3, 0.5, 0.7] + [0.5, 0, -0.5], axis=1),
    "line": lambda s: 1 + 0.5 * s,
    "S curve": lambda s: 2 * np.tanh(s),
}
CLASSES = [".pred_0", ".pred_1", ".pred_2"]
COLUMNS = {"2 classes": ".pred_1", "margins": ".pred_1", "3 classes": CLASSES, "numbers": ".pred"}


def draw(
    random: np.random.Generator, n: int, task: str, truth: str
) -> tuple[pd.DataFrame, np.ndarray]:
    """Scores with outcomes `y`, and the true probabilities or means."""
    if task == "3 classes":
        scores = softmax(random.normal(0, 1.5, (n, 3)), axis=1)
        true = TRUTHS[truth](scores)
        y = (random.random((n, 1)) > true.cumsum(axis=1)[:, :2]).sum(axis=1)
        return pd.DataFrame({"y": y, **dict(zip(CLASSES, scores.T, strict=True))}), true
    if task == "numbers":
        scores = random.uniform(-2, 2, n)
        true = TRUTHS[truth](scores)
        return pd.DataFrame({"y": true + random.normal(size=n), ".pred": scores}), true
    margins = random.normal(0, 2, n)
    scores = margins if task == "margins" else expit(margins)
    true, name = TRUTHS[truth](scores), ".score" if task == "margins" else ".pred_1"
    return pd.DataFrame({"y": (random.random(n) < true) * 1, name: scores}), true


@dataclass(frozen=True)
class Recovery:
    """A calibrator, and a distortion of its own family."""

    family: str
    task: str
    distortion: str | None
    parameters: int | None
    """None for a method that assumes only a rising or smooth map."""
    options: dict[str, object] = field(default_factory=dict)
    holds_identity: bool = True

    @property
    def name(self) -> str:
        return ", ".join(
            [self.family, *(f"{k}={v!r}" for k, v in self.options.items() if k != "seed")]
        )

    @property
    def truths(self) -> list[str]:
        return ["calibrated"] * self.holds_identity + [self.distortion] * bool(self.distortion)

    def limit(self, n: int) -> float:
        """The mean squared error that theory allows, with the largest variance of an outcome.

        For k parameters it is variance × k / n. For isotonic regression it is Chernoff's
        0.264 (4 × variance × rise / n)^(2/3), and variance × log(n) / n for the two ends.
        """
        variance, rise = (1, 4) if self.task == "numbers" else (1 / 4, 1)
        if self.parameters:
            return variance * self.parameters / n
        curve = 0.264 * (4 * variance * rise / n) ** (2 / 3) + variance * np.log(n) / n
        return curve * (3 / 2 if self.task == "3 classes" else 1)

    def measure(self, truth: str, n: int, trials: int) -> tuple[float, float, float]:
        """The mean squared distance to the truth before and after, and the latter's error.

        For classes this is the part of the Brier score that calibration could remove.
        """
        name = f"{self.name}, {self.task}, {truth}, {n}"
        random = np.random.default_rng(zlib.crc32(name.encode()))
        estimate, columns = getattr(tq, f"cal_estimate_{self.family}"), COLUMNS[self.task]
        distances = []
        for _ in range(trials):
            (rows, _), (new, true) = (draw(random, size, self.task, truth) for size in (n, 1000))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                after = estimate(rows, "y", **self.options).predict(new)[columns]
            before = expit(new[".score"]) if self.task == "margins" else new[columns]
            squares = np.square([before - true, after - true]).reshape(2, -1).sum(axis=1)
            distances.append(squares / len(new) / true.ndim)
        before, after = np.transpose(distances)
        return before.mean(), after.mean(), after.std(ddof=1) / np.sqrt(trials)

    def is_within_limit(self, n: int, after: float, error: float) -> bool:
        return after <= self.limit(n) + 3 * error


SMOOTH, SEEDED = {"smooth": True}, {"seed": 1}
RECOVERIES = [
    Recovery("logistic", "2 classes", "line in logit", 2),
    Recovery("logistic", "2 classes", "line in probability", 2, {"scale": "probability"}, False),
    Recovery("logistic", "margins", "line in margin", 2, {"scale": "score"}, False),
    Recovery("logistic", "2 classes", "wave in logit", None, SMOOTH),
    Recovery("beta", "2 classes", "beta curve", 3),
    Recovery("temperature", "2 classes", "temperature", 1),
    Recovery("isotonic", "2 classes", "steps", None),
    Recovery("isotonic_boot", "2 classes", "steps", None, SEEDED),
    Recovery("venn_abers", "2 classes", "steps", None),
    Recovery("multinomial", "3 classes", "class matrix", 6),
    Recovery("temperature", "3 classes", "class temperature", 1),
    Recovery("beta", "3 classes", None, 9),
    Recovery("isotonic", "3 classes", None, None),
    Recovery("linear", "numbers", "line", 2),
    Recovery("linear", "numbers", "S curve", None, SMOOTH),
    Recovery("isotonic", "numbers", "S curve", None),
]
RECOVERY_SIZES = [100, 1000]
TRIALS = 100


def recovery_table() -> str:
    lines = [
        "Figures are 1,000 times the mean squared distance from a prediction to the true\n"
        "probability or mean, on new rows; for classes, that is the Brier score above the best\n"
        "possible. After calibration on n rows, it has its Monte Carlo error from\n"
        f"{TRIALS} trials, and the limit that theory sets for so many parameters, or for\n"
        "isotonic regression. On calibrated scores, it is the harm done.\n",
        table_head(
            "Calibrator",
            "Predictions",
            "Truth",
            "Before",
            *(name for n in RECOVERY_SIZES for name in (f"After, n = {n:,}", "Limit")),
        ),
    ]
    for one in RECOVERIES:
        for truth in one.truths:
            cells = []
            for n in RECOVERY_SIZES:
                before, after, error = one.measure(truth, n, TRIALS)
                verdict = "" if one.is_within_limit(n, after, error) else "**missed**: "
                cells += [
                    f"{1e3 * after:.2f} ± {1e3 * error:.2f}",
                    f"{verdict}{1e3 * one.limit(n):.3g}",
                ]
            lines.append(table_row(one.name, one.task, truth, f"{1e3 * before:.1f}", *cells))
    return "\n".join(lines)


# Each table's outcome, its event and its predictors.
REAL_TABLES = {
    "lending_club": ("Class", "bad", "int_rate annual_inc funded_amnt revol_util inq_last_6mths"),
    "CPS1988": ("parttime", "yes", "wage education experience"),
    "diamonds": ("cut", "Ideal", "carat depth table price x y z"),
}
REAL_METHODS = {
    "logistic": tq.cal_estimate_logistic,
    "logistic, smooth": partial(tq.cal_estimate_logistic, smooth=True),
    "beta": tq.cal_estimate_beta,
    "temperature": tq.cal_estimate_temperature,
    "isotonic": tq.cal_estimate_isotonic,
    "isotonic_boot": partial(tq.cal_estimate_isotonic_boot, seed=1),
    "venn_abers": tq.cal_estimate_venn_abers,
}


def real_predictions(name: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each model's predictions of 6,000 rows, after training on 3,000 others."""
    from lightgbm import LGBMClassifier

    outcome, event, predictors = REAL_TABLES[name]
    rows = population(name, outcome, *predictors.split()).sample(9000, random_state=1)
    y = (rows.pop(outcome) == event).to_numpy() * 1
    models = {
        "logistic regression": make_pipeline(StandardScaler(), LogisticRegression()),
        "naive Bayes": GaussianNB(),
        "forest": RandomForestClassifier(random_state=1),
        "LightGBM": LGBMClassifier(random_state=1, n_jobs=1, verbose=-1),
    }
    for label, model in models.items():
        chances = model.fit(rows[:3000], y[:3000]).predict_proba(rows[3000:])
        yield label, pd.DataFrame(chances, columns=CLASSES[:2]).assign(y=y[3000:])


def real_losses(rows: pd.DataFrame, n: int, trials: int) -> np.ndarray:
    """Mean log loss and Brier score on the other rows, uncalibrated and by each method."""
    random, losses = np.random.default_rng(n), []
    while len(losses) < trials:
        shuffled = rows.take(random.permutation(len(rows)))
        seen, new = shuffled[:n], shuffled[n:]
        if seen["y"].nunique() < 2:
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            versions = [new, *(one(seen, "y").predict(new) for one in REAL_METHODS.values())]
        p = np.array([one[".pred_1"] for one in versions])
        own = np.where(new["y"] == 1, p, 1 - p)
        losses.append(np.mean([-np.log(np.maximum(own, 1e-16)), (1 - own) ** 2], axis=2))
    return np.mean(losses, axis=0)


def real_table(trials: int = 30) -> str:
    lines = [
        f"Log loss / Brier score on new rows, as means over {trials} draws of n calibration rows\n"
        "that hold both classes. The last lines are the means over all tables and models.\n",
        table_head("Table", "Model", "n", "none", *REAL_METHODS),
    ]
    found = {
        (name, model, n): real_losses(rows, n, trials)
        for name in REAL_TABLES
        for model, rows in real_predictions(name)
        for n in (100, 500)
    }
    found |= {
        ("all", "all", n): np.mean([one for key, one in found.items() if key[2] == n], axis=0)
        for n in (100, 500)
    }
    for key, losses in found.items():
        cells = (f"{log_loss:.3f} / {brier:.4f}" for log_loss, brier in losses.T)
        lines.append(table_row(*map(str, key), *cells))
    return "\n".join(lines)


REPORTS = [("Calibrators", recovery_table), ("Calibrators on real tables", real_table)]


def figures(bounds: list[pd.DataFrame], true: np.ndarray) -> np.ndarray:
    """Coverage and width, as means over a curve's points."""
    covered = [(one["lower"] - 1e-12 <= true) & (true <= one["upper"] + 1e-12) for one in bounds]
    return np.mean([covered, [one["upper"] - one["lower"] for one in bounds]], axis=2)


def bars_trial(table: Callable, truth: str, n: int, random: np.random.Generator) -> np.ndarray:
    rows, true = draw(random, n, "2 classes", truth)
    bounds = [table(rows, "y", conf_level=level) for level in LEVELS]
    p, edges = rows[".pred_1"].to_numpy(), bounds[0][["bin_lower", "bin_upper"]].to_numpy()
    return figures(bounds, np.array([true[(low < p) & (p <= high)].mean() for low, high in edges]))


def band_trial(smooth: bool, truth: str, n: int, random: np.random.Generator) -> np.ndarray:
    rows, _ = draw(random, n, "2 classes", truth)
    bounds = [tq.cal_table_logistic(rows, "y", smooth=smooth, conf_level=one) for one in LEVELS]
    return figures(bounds, TRUTHS[truth](bounds[0]["estimate"].to_numpy()))


def regression_trial(smooth: bool, noise: str, n: int, random: np.random.Generator) -> np.ndarray:
    truth, x = TRUTHS["S curve" if smooth else "line"], random.uniform(-2, 2, n)
    rows = pd.DataFrame({"y": truth(x) + NOISE[noise](random, x), ".pred": x})
    plots = [tq.cal_plot_regression(rows, "y", smooth=smooth, conf_level=one) for one in LEVELS]
    return figures([plot.data for plot in plots], truth(plots[0].data[".pred"].to_numpy()))


# A smoother's band holds on average along the curve, and errs on the wide side of a straight one.
TWO_POINTS_UNDER = Promise("at most 2 points under", lambda level: (level - 0.02, 1))
SECTION = "Calibration curves"
TABLES = {
    "cal_table_breaks": tq.cal_table_breaks,
    "cal_table_breaks, equal counts": partial(tq.cal_table_breaks, binning="count"),
    "cal_table_windowed": tq.cal_table_windowed,
}
STUDIES = [
    *(
        Study(
            SECTION,
            name,
            truth,
            n,
            partial(bars_trial, table, truth, n),
            200,
            AT_LEAST,
            20 * (n == 200),
        )
        for name, table in TABLES.items()
        for truth in ("calibrated", "beta curve")
        for n in SIZES
    ),
    *(
        Study(
            SECTION,
            "cal_table_logistic" + ", smooth=False" * (not smooth),
            truth,
            n,
            partial(band_trial, smooth, truth, n),
            300,
            TWO_POINTS_UNDER if n == 200 else None,
            40 * (n == 200 and truth == "calibrated"),
        )
        for smooth, truths in [(True, ["beta curve", "wave in logit"]), (False, ["line in logit"])]
        for truth in ["calibrated", *truths]
        for n in SIZES
    ),
    *(
        Study(
            SECTION,
            "cal_plot_regression" + ", smooth=False" * (not smooth),
            noise,
            n,
            partial(regression_trial, smooth, noise, n),
            1000 if n == 200 else 200,
            TWO_POINTS_UNDER if n == 200 else None,
        )
        for smooth in (True, False)
        for noise in NOISE
        for n in SIZES
    ),
]
