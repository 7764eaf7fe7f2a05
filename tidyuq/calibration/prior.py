"""Probabilities for a population in which the classes have other shares (label shift).

Within each class, the predictions are taken to be distributed as they were. Arrays are classes ×
rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidyuq._core.checks import check_proportion, counted, listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats
from tidyuq._frames import Frame, Name, Names, Table, group_rows, has_several_fits
from tidyuq._linear.clipping import floor_of, log_probabilities
from tidyuq._linear.softmax import derivatives, log_likelihood, maximum_of, softmax
from tidyuq.calibration.calibrator import Calibrator, FittedCalibration
from tidyuq.calibration.inputs import CalibrationArguments, calibration_inputs, results_to_calibrate
from tidyuq.calibration.learning import missing_rows_error
from tidyuq.predictions import Classes, Weights
from tidyuq.predictions.classes import match_class
from tidyuq.predictions.columns import ProbabilityColumns
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.fits import succeeded

# Each round's estimate is consistent. Later ones use better features, and are more precise.
_ROUNDS = 8
# The prior standard deviation of a share's change in log-odds: a twentyfold change is rare.
_USUAL_SHIFT = 1.5
_MOST_FITS = 20
# Kolmogorov's critical value at 10%. Fitting the shares first makes false warnings far rarer.
_CRITICAL_GAP = 1.22
# With many rows, a gap in cumulative shares that is too small to matter would be significant.
_HARMLESS_GAP = 0.03


@dataclass(frozen=True, eq=False)
class Reweighted:
    """Each class's probability times a factor. Of two classes, the event is the second."""

    log_factors: Floats
    floor: float

    def __call__(self, scores: Floats) -> Floats:
        chances = softmax(_logits(scores, self.floor) + self.log_factors[:, None])
        return np.asarray(chances[1] if scores.ndim == 1 else chances.T)


def _logits(scores: Floats, floor: float) -> Floats:
    return log_probabilities(_by_class(scores), floor)


def _by_class(scores: Floats) -> Floats:
    return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Predictions whose classes are known. The weights add up to the rows that they are worth."""

    logits: Floats
    members: Floats
    weights: Floats

    @cached_property
    def counts(self) -> Floats:
        return np.asarray(self.members @ self.weights)

    def log_factors(self, prevalence: Floats) -> Floats:
        """Those that make the mean probabilities `prevalence`, if the classes have those shares.

        For calibrated rows they are the new shares over the old, which is Bayes' rule.
        """
        ratios = prevalence * self.counts.sum() / self.counts
        weights, ones = self.weights * (ratios @ self.members), np.ones((1, len(self.weights)))

        def slopes(point: Floats) -> tuple[Floats, Floats]:
            fitted = softmax(self.logits + point[:, None])
            score, information = derivatives(fitted, ones, self.members, weights)
            # A factor that all classes share changes nothing, and the ridge holds it still.
            return score[:, 0], information + 1e-12 * weights.sum() * np.eye(len(point))

        def height(point: Floats) -> float:
            return log_likelihood(self.logits + point[:, None], self.members, weights)

        return maximum_of(height, slopes, np.log(ratios))

    def prevalence_among(self, new_logits: Floats) -> tuple[Floats, Floats]:
        """The classes' shares of some unlabelled rows, and their standard errors.

        The new rows' mean probabilities are a mixture of each class's mean probabilities (Lipton,
        Wang and Smola 2018), which holds for an uncalibrated model too. Solving that for the
        shifted probabilities gives, for a calibrated one, the estimate of Saerens et al. (2002).
        `new_logits` are classes × fits × rows.
        """
        from scipy.optimize import nnls

        n_new, within = new_logits.shape[2], self.members * self.weights / self.counts[:, None]
        shares = before = self.counts / self.counts.sum()
        for _ in range(_ROUNDS):
            shifts, units = self.log_factors(shares)[:, None], np.sqrt(shares)[:, None]
            old = softmax(self.logits + shifts) / units
            new = softmax(new_logits + shifts[:, None]).mean(axis=1) / units
            means = old @ within.T
            shares = np.maximum(nnls(means, new.mean(axis=1))[0], 0.5 / n_new)
            shares /= shares.sum()
        solver = np.linalg.pinv(means, rcond=1e-12)
        of_old = np.square(solver @ (old - means @ self.members)) @ within.T
        variances = (solver @ new).var(axis=1) / n_new + of_old @ (shares**2 / self.counts)
        if np.linalg.matrix_rank(means, rtol=1e-12) < len(shares):
            return before, np.full(len(shares), np.inf)
        errors = np.maximum(np.sqrt(variances), 0.5 / n_new)
        return _shrunk(solver @ new.mean(axis=1), errors, before), errors

    def can_mix_into(self, new_logits: Floats, shares: Floats) -> bool:
        """Whether the new probabilities are distributed as these classes' are, in those shares."""
        weights = self.weights * ((shares / self.counts) @ self.members)
        noise = np.sqrt(1 / new_logits.shape[2] + (shares**2 / self.counts).sum())
        gaps = []
        for old, new in zip(softmax(self.logits), softmax(new_logits), strict=True):
            cuts = np.quantile(new, np.arange(1, 20) / 20)
            gaps += [abs((old <= cut) @ weights - (new <= cut).mean()) for cut in cuts]
        return bool(max(gaps) <= max(_CRITICAL_GAP * noise, _HARMLESS_GAP))


def _shrunk(estimates: Floats, errors: Floats, before: Floats) -> Floats:
    """Each share's posterior mean, so that noise cannot take one to 0."""
    from scipy.special import expit, logit

    shifts = np.linspace(-10, 10, 20_001)[:, None]
    grid = expit(logit(before) + shifts)
    posterior = softmax(-(((grid - estimates) / errors) ** 2 + (shifts / _USUAL_SHIFT) ** 2) / 2)
    shares = (posterior * grid).sum(axis=0)
    return np.asarray(shares / shares.sum())


@dataclass(frozen=True, eq=False)
class FittedPriorShift(FittedCalibration):
    prevalence: Mapping[str, float]
    changes = ("predictions", "prevalence")


@dataclass(frozen=True, eq=False, repr=False)
class PriorCalibrator(Calibrator):
    """The result of `cal_estimate_prior`: a `Calibrator` that knows the prevalence it is for.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 0, 1], ".pred_1": [0.2, 0.4, 0.6, 0.8]})
    >>> tq.cal_estimate_prior(rows, "y", prevalence=0.25).prevalence
    {'0': 0.75, '1': 0.25}
    """

    _step: FittedPriorShift

    @property
    def prevalence(self) -> dict[str, float]:
        """Each class's share, as it was given or estimated."""
        return dict(self._step.prevalence)

    def __repr__(self) -> str:
        shares = ", ".join(f"{name} {share:.3g}" for name, share in self.prevalence.items())
        return f"{Calibrator.__repr__(self)[:-1]}; prevalence: {shares}>"


def cal_estimate_prior(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    prevalence: float | Mapping[object, float] | None = None,
    new_data: Frame | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> PriorCalibrator:
    """Adjust probabilities for a population in which the classes are more or less common.

    Use it after a case-control study or down-sampling, or when an event has become rarer. It
    assumes that the rows of each class look as they did. Each class's probability is multiplied by
    one factor, such that the probabilities are right on average in the new population. For a
    calibrated model that is Bayes' rule. It also undoes class weights, but no other fault, so
    calibrate first if the probabilities are too extreme or too timid.

    Parameters
    ----------
    prevalence : float or dict, optional
        The event's share in the new population, or a share for each class.
    new_data : DataFrame, optional
        In place of `prevalence`: rows of the new population, from which to estimate it. They need
        no outcomes. If `data` has one fit's predictions, give that fit's. If it is a result with
        several fits, give the predictors, which those fits then predict. A rough estimate stays
        near the old prevalence, and gets a warning. So do rows that are clearly no mixture of the
        old classes, but a subgroup chosen by its predictors can pass, with a wrong estimate.
    data, truth, estimate, weights, event
        As in `cal_estimate_logistic`.

    Returns
    -------
    PriorCalibrator

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 0, 0, 1, 0, 1, 1, 1], ".pred_1": [0.25] * 4 + [0.75] * 4})
    >>> rarer = tq.cal_estimate_prior(rows, "y", prevalence=0.1)
    >>> rarer.predict(pd.DataFrame({".pred_1": [0.5, 0.9]}))[".pred_1"].round(2).tolist()
    [0.1, 0.5]
    """
    if (prevalence is None) == (new_data is None):
        raise TidyuqError(
            "Give exactly one of `prevalence`, the event's new share, and `new_data`, predictions "
            "from which to estimate it."
        )
    inputs = calibration_inputs(data, CalibrationArguments(truth, estimate, None, weights, event))
    columns, read = inputs.columns, inputs.predictions
    if not isinstance(columns, ProbabilityColumns):
        raise TidyuqError(
            "A prevalence applies to the probabilities of classes, and `data` has none. If it has "
            "scores, turn them into probabilities with `cal_estimate_logistic` first."
        )
    usable = inputs.usable()
    sample, _, size = inputs.sample(usable, group_rows(read.data, None), 0, [])
    if not (has_rows := sample.members.any(axis=1)).all():
        raise missing_rows_error(sample, has_rows.tolist())
    floor = floor_of(_by_class(sample.scores))
    counts = np.ones(len(usable)) if size is None else size.counts()[0]
    rows = LabelledRows(_logits(sample.scores, floor), sample.indicators, counts)
    order = [columns.classes.names.index(name) for name in sample.classes]
    if new_data is None:
        shares = _given_shares(prevalence, columns.classes)[order]
    else:
        sample.require_size("estimated shares")
        chances = _known_rows(_new_chances(data, Table.of(new_data, "new_data"), columns))
        logits = np.stack([_logits(one[:, order], floor) for one in chances], axis=1)
        shares, errors = rows.prevalence_among(logits)
        _warn_if_doubtful(sample.classes, shares, errors, rows.can_mix_into(logits, shares))
    by_name = dict(zip(sample.classes, shares.tolist(), strict=True))
    step = FittedPriorShift(
        "prior",
        columns.in_class_order(),
        (),
        {(): Reweighted(rows.log_factors(shares), floor)},
        inputs.n_distinct(usable),
        {name: by_name[name] for name in columns.classes.names},
    )
    return PriorCalibrator(step)


def _given_shares(prevalence: object, classes: Classes) -> Floats:
    """In the order of the classes."""
    if not isinstance(prevalence, Mapping) and len(classes) == 2:
        share = check_proportion(prevalence, "prevalence")
        return np.where(np.arange(2) == classes.event, share, 1 - share)
    given = prevalence if isinstance(prevalence, Mapping) else {}
    by_name = {match_class(name, classes.names): share for name, share in given.items()}
    if len(given) != len(classes) or by_name.keys() != set(classes.names):
        raise TidyuqError(
            f"`prevalence` must be a dict with a share for each of {listing(classes.names)}, not "
            f"{show(prevalence)}."
        )
    shares = np.array([check_proportion(by_name[name], "prevalence") for name in classes.names])
    if abs(shares.sum() - 1) > 0.011:
        raise TidyuqError(f"The shares in `prevalence` add up to {shares.sum():g}. Make that 1.")
    return np.asarray(shares / shares.sum())


def _new_chances(data: Frame | Resamples, new: Table, columns: ProbabilityColumns) -> Floats:
    """By the fits that predicted `data` (fits × rows × classes).

    Another fit of the same workflow will not do: a booster on a quarter more rows can give
    probabilities so much higher that they pass for a fivefold prevalence.
    """
    if not isinstance(data, Resamples):
        if has_several_fits(Table.of(data)):
            raise TidyuqError(
                "`data` has the predictions of several fits, whose differences from the fit behind "
                "`new_data` would pass for a change of prevalence. Give the `fit_resamples` result "
                "itself, with the predictors as `new_data`."
            )
    elif len(data) > 1 and (results := results_to_calibrate(data)):
        fits = succeeded(results.fits)
        some = fits.take(np.unique(np.linspace(0, len(fits) - 1, _MOST_FITS).astype(np.intp)))
        return some.models().predictor(new, "prob")(slice(None))
    return np.asarray(columns.predictions(new).estimates["prob"][None])


def _known_rows(chances: Floats) -> Floats:
    known = ~np.isnan(chances).any(axis=(0, 2))
    if not known.any():
        raise TidyuqError("`new_data` has only missing probabilities. Predict its rows first.")
    if not known.all():
        warn(f"Left out {counted(int((~known).sum()), 'row')} of `new_data` with no probabilities.")
    return chances[:, known]


def _warn_if_doubtful(
    names: tuple[str, ...], shares: Floats, errors: Floats, is_mixture: bool
) -> None:
    at = int(np.argmax(errors / shares))
    if 4 * errors[at] > shares[at]:  # two errors would halve it
        warn(
            f"The share of {show(names[at])} is estimated as {shares[at]:.2g}, with a standard "
            f"error of {errors[at]:.2g}, so the probabilities may be far off. Give `prevalence`, "
            "or use more rows or a model that tells the classes apart better."
        )
    elif not is_mixture:
        warn(
            "The probabilities in `new_data` differ from the old in a way that other shares of "
            "the classes do not explain, so the estimate may be far off. If the predictors have "
            "shifted, as in a subgroup, the model may need no adjustment. Else give `prevalence`."
        )
