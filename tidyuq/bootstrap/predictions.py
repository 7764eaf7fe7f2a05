"""Bootstrap intervals for what a model predicts, and for the outcomes themselves."""

from tidyuq._checks import check_choice
from tidyuq.bootstrap.engine import check_bootstraps
from tidyuq.bootstrap.mean_intervals import MeanIntervals
from tidyuq.bootstrap.outcome_intervals import OutcomeIntervals, out_of_bag_noise
from tidyuq.bootstrap.refits import Refits
from tidyuq.bootstrap.series import BlockCorrection
from tidyuq.errors import TidyuqError
from tidyuq.resampling.resamples import Resamples
from tidyuq.workflows.fit_resamples import fit_result
from tidyuq.workflows.intervals import Intervals


def int_boot_conf(fits: Resamples, *, simultaneous: bool = False) -> Intervals:
    """Confidence intervals for a model's prediction: a mean, or the probability of each class.

    They show how much the prediction would change with another sample of the same size. They do
    not hold the outcomes (see `int_boot_pred`), and do not allow for the model's own bias.
    After `block_bootstraps` they are widened as in `int_pctl`, which takes as many fits again.

    Parameters
    ----------
    fits : Resamples
        The result of `fit_resamples` on bootstraps.
    simultaneous : bool
        By default each row gets the percentile interval of the fits' predictions. With True the
        intervals widen to a band that holds for all the rows of one call to `predict` at once.

    Returns
    -------
    Intervals
        Its `predict` gives ``.pred`` (by the fit to all the data), ``.pred_lower`` and
        ``.pred_upper``; for a classifier, ``.pred_<class>``, ``.pred_<class>_lower`` and
        ``.pred_<class>_upper`` for each class.

    Examples
    --------
    >>> import tidyuq as tq
    >>> people = tq.datasets.attrition()
    >>> leaving = tq.workflow("Attrition ~ Age + OverTime", tq.logistic_reg())
    >>> fits = tq.bootstraps(people, seed=1).pipe(tq.fit_resamples, leaving)
    >>> tq.int_boot_conf(fits).predict(people.head(1), level=0.9).filter(like="Yes").round(1)
       .pred_Yes  .pred_Yes_lower  .pred_Yes_upper
    0        0.3              0.2              0.3
    """
    check_choice(simultaneous, "simultaneous", [False, True])
    refits = _refits(fits)
    if refits.kind == "prob" and "prob" not in refits.original.usual_types:
        raise TidyuqError(
            f"`fits` ({refits.original.description}) gives no probabilities to put intervals "
            "around. Use a model that has `predict_proba`."
        )
    blocks = BlockCorrection.of(refits.fits.splits)
    shorter = (blocks, Refits.of(fit_result(fits).on(blocks.shorter))) if blocks else None
    return MeanIntervals(refits, bool(simultaneous), shorter)


def int_boot_pred(fits: Resamples) -> Intervals:
    """Prediction intervals for new outcomes: the model's uncertainty, plus out-of-bag noise.

    The bounds are quantiles of a bootstrap fit's prediction plus a residual. Each row's residual
    comes from the fits that did not see it, so a model that overfits does not get narrow intervals.
    The noise is taken to be the same everywhere on the model's scale (for a Poisson model, to grow
    with the root of the mean). Coverage tends to be a little above the level, with no guarantee;
    `int_conformal_cv` has one.

    Parameters
    ----------
    fits : Resamples
        The result of `fit_resamples` on bootstraps, for a numeric outcome.

    Returns
    -------
    Intervals
        ``.pred`` is the prediction of the fit to all the data.

    Examples
    --------
    >>> import tidyuq as tq
    >>> least_squares = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> fits = tq.bootstraps(tq.datasets.concrete(), seed=1).pipe(tq.fit_resamples, least_squares)
    >>> tq.int_boot_pred(fits)
    <intervals: bootstrap prediction from 1,000 fits of compressive_strength ~ . with linear_reg()>
    """
    refits = _refits(fits)
    if refits.kind != "numeric":
        raise TidyuqError(
            "`int_boot_pred` needs a numeric outcome, but `fits` predicts classes. Use "
            "`int_boot_conf` for the probabilities, or `set_conformal` for sets of classes."
        )
    return OutcomeIntervals(refits, *out_of_bag_noise(refits))


def _refits(fits: Resamples) -> Refits:
    result = fit_result(fits)
    check_bootstraps(fits)
    return Refits.of(result)
