# %% [markdown]
# # Quickstart
#
# Three questions about a model, and one way to ask them all: resample to get a split table, fit
# across its rows, and pipe the result on. Everything here also takes polars frames.

# %%
from sklearn.ensemble import RandomForestRegressor
from sklearn.naive_bayes import GaussianNB

import tidyuq as tq

# %% [markdown]
# ## How sure are the coefficients?
#
# The bootstrap refits the model on samples of the rows, drawn with replacement. The middle 95% of
# each coefficient's values is its percentile interval.

# %%
concrete = tq.datasets.concrete()
least_squares = tq.workflow("compressive_strength ~ cement + water + log(age)", tq.linear_reg())

coefficients = (
    concrete.pipe(tq.bootstraps, times=2000, seed=1)
    .pipe(tq.fit_resamples, least_squares)
    .pipe(tq.int_pctl)
)
print("Bootstrap intervals for regression coefficients")
print(coefficients.round(3).to_string(index=False))

# %% [markdown]
# ## How far off might a prediction be?
#
# CV+ turns the errors that cross-validation finds into an interval for each new row, around any
# model. Rows that were set aside show whether 90% intervals hold 90% of the outcomes.

# %%
split = tq.initial_split(concrete, seed=1)
forest = tq.workflow("compressive_strength ~ .", RandomForestRegressor())

intervals = (
    tq.training(split)
    .pipe(tq.vfold_cv, seed=2)
    .pipe(tq.fit_resamples, forest)
    .pipe(tq.int_conformal_cv)
)
coverage = (
    tq.testing(split)
    .pipe(intervals.augment, level=0.9)
    .pipe(tq.int_metrics, "compressive_strength")
)
print("\nTest coverage of CV+ intervals around a random forest")
print(coverage.iloc[:, :6].round(3).to_string(index=False))

# %% [markdown]
# ## Can the probabilities be believed?
#
# Naive Bayes ranks cells well, but is far too sure of itself. A calibrator maps its probabilities
# to better ones. Each fold's calibrator learns from the other folds, so the Brier scores (lower is
# better) come from rows that the calibrator has not seen.

# %%
validated = (
    tq.datasets.cells()
    .pipe(tq.vfold_cv, strata="class", seed=1)
    .pipe(tq.fit_resamples, tq.workflow("class ~ .", GaussianNB()))
    .pipe(tq.cal_validate, methods=["logistic", "isotonic", "beta"])
)
print("\nCross-validated Brier score of naive Bayes, before and after calibration")
print(tq.collect_metrics(validated).round(4).to_string(index=False))

# %% [markdown]
# Among rows with a predicted probability of 0.7, about 70% should be events: a calibrated model
# follows the diagonal.

# %%
plot = tq.cal_plot_breaks(validated)
plot.save("calibration.png", width=7, height=7, dpi=110, verbose=False)
print("\nSaved calibration.png")
plot  # noqa: B018
