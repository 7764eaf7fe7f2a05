# %% [markdown]
# # Prediction intervals for any model
#
# A 90% prediction interval should hold nine new outcomes in ten, and be as narrow as that allows.
# This page makes such intervals in five ways, checks them against each other, and then turns to
# groups, to time series and to classes. To get good intervals with no choices to make, use
# [`add_intervals`](../intervals.md).

# %%
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import BayesianRidge

import tidyuq as tq

concrete = tq.datasets.concrete()
strength = "compressive_strength"
split = tq.initial_split(concrete, seed=1)
train, test = tq.training(split), tq.testing(split)

formula = f"{strength} ~ . - age + log(age)"
least_squares = tq.workflow(formula, tq.linear_reg())
forest = tq.workflow(formula, RandomForestRegressor(30))

# %% [markdown]
# ## From the model itself
#
# Least squares has exact t intervals, if the mean is linear and the errors are normal with one
# variance. Every method gives an `Intervals`, whose `predict` and `augment` take new rows.

# %%
analytic = tq.int_analytic(least_squares.fit(train))
analytic.predict(test.head(3), level=0.9).round(1)

# %% [markdown]
# Bayesian ridge regression, Gaussian processes, NGBoost and ensembles have predictive
# distributions of their own, which `int_analytic` reads in the same way. They are as good as the
# model's assumptions, so check them: `int_metrics` gives the coverage, with a confidence interval.

# %%
bayesian = tq.int_analytic(tq.workflow(formula, BayesianRidge()).fit(train))
test.pipe(bayesian.augment, level=[0.5, 0.9]).pipe(tq.int_metrics, strength).round(2)

# %% [markdown]
# ## From held-out errors: CV+ and jackknife+
#
# Conformal methods assume only that old and new rows are exchangeable, as in a random sample. CV+
# adds each held-out error to the prediction of the model that made it, and takes quantiles of
# those sums. Jackknife+ does the same with one fold for each row, which costs a linear model a
# single fit. At level 1 - α their coverage is usually near 1 - α, and the worst case is about
# 1 - 2α.

# %%
jackknife = train.pipe(tq.loo_cv).pipe(tq.fit_resamples, least_squares).pipe(tq.int_conformal_cv)
cv_plus = train.pipe(tq.vfold_cv, seed=2).pipe(tq.fit_resamples, forest).pipe(tq.int_conformal_cv)
print(jackknife, cv_plus, sep="\n")
test.pipe(cv_plus.augment, level=0.9).pipe(tq.plot_predictions, strength)

# %% [markdown]
# ## Widths that follow the data
#
# Those intervals have much the same width everywhere. Conformalised quantile regression learns the
# 5% and 95% quantiles, then moves both by the margin that a separate set of rows shows is needed.
# Coverage is then at least 90% on average, however poor the quantiles are.

# %%
inner = tq.initial_split(train, seed=3)
fit_rows, cal_rows = tq.training(inner), tq.testing(inner)
quantile = tq.int_conformal_quantile(
    cal_rows, forest.fit(fit_rows, seed=4), train_data=fit_rows, level=0.9, seed=4
)
test.pipe(quantile.augment).pipe(tq.plot_predictions, strength)

# %% [markdown]
# ## Which is best here?
#
# One test set is a noisy judge. `int_validate` builds each method on the analysis rows of every
# split and scores it on the rest. A method is a name, or a function of the rows and the workflow.


# %%
def bayesian_ridge(rows, workflow):
    return tq.int_analytic(tq.workflow(formula, BayesianRidge()).fit(rows))


def forest_cv(rows, workflow, seed):
    return tq.int_conformal_cv(tq.fit_resamples(tq.vfold_cv(rows, v=5, seed=seed), forest))


methods = ["analytic", bayesian_ridge, "cv", "jackknife", "quantile", forest_cv]
validated = tq.vfold_cv(concrete, v=5, seed=5).pipe(
    tq.int_validate, least_squares, methods=methods, level=0.9
)
figures = tq.collect_metrics(validated)
table = figures.pivot(index=".method", columns=".metric", values="mean")
print(table[["coverage", "width", "interval_score"]].sort_values("interval_score").round(2))
tq.plot_coverage(figures)

# %% [markdown]
# All of them come close to 90%, the two that assume normal errors a little short. The interval
# score adds a penalty for misses to the width, and lower is better. The four methods around a
# linear model hardly differ: narrower intervals come from the trees, which predict better.
# `compare_metrics` pairs the methods split by split, to show which differences are more than noise.

# %%
differences = tq.compare_metrics(validated, reference="cv")
tq.plot_intervals(differences[differences[".metric"] == "interval_score"])

# %% [markdown]
# ## By group
#
# Coverage of 90% overall can hide groups that get much less. Here a model of log prices, whose
# intervals come back in dollars, is calibrated once on all houses and once apart for those with
# and without central air.

# %%
houses = tq.initial_validation_split(tq.datasets.ames(), prop=(0.3, 0.35), seed=6)
price = tq.workflow(
    "log10(Sale_Price) ~ log(Gr_Liv_Area) + log(Lot_Area) + Year_Built + Garage_Cars",
    tq.linear_reg(),
).fit(tq.training(houses))


def coverage_by_group(intervals):
    rows = intervals.augment(tq.testing(houses), level=0.9)
    return tq.int_metrics(rows, "Sale_Price", by="Central_Air")


together = tq.int_conformal_split(tq.validation(houses), price)
apart = tq.int_conformal_split(tq.validation(houses), price, by="Central_Air")
for intervals in (together, apart):
    print(intervals)
    print(coverage_by_group(intervals)[["Central_Air", "n", "coverage", "width"]].round(2))

# %% [markdown]
# Houses without central air are harder to price, and only `by=` gives them the width they need. A
# group needs 9 calibration rows for 90%. A smaller or unseen one gets infinite bounds and a
# warning, or with `small_groups="pool"` the bounds of all rows together.

# %%
by_neighbourhood = tq.int_conformal_split(
    tq.validation(houses), price, by="Neighborhood", small_groups="pool"
)
(
    tq.testing(houses)
    .pipe(by_neighbourhood.augment, level=0.9)
    .pipe(tq.int_metrics, "Sale_Price", by="Neighborhood")
    .pipe(tq.plot_coverage)
)

# %% [markdown]
# ## Over time
#
# A time series is not exchangeable: a model fitted to the first two years of train ridership goes
# stale. Adaptive intervals follow the size of recent errors, and correct their level after each hit
# or miss. These forecasts are made 14 days ahead, so each interval uses only outcomes that are 14
# days old. The guarantee is for the long run, and the first three weeks, with no errors to go on,
# are infinite.

# %%
chicago = tq.datasets.chicago()
ridership = tq.workflow("ridership ~ . - date", tq.linear_reg()).fit(chicago.iloc[:730])
days = (
    chicago.iloc[730:]
    .pipe(ridership.augment)
    .pipe(tq.int_conformal_adaptive, "ridership", index="date", horizon=14, level=0.9)
    .assign(year=lambda rows: rows["date"].dt.year)
)
print(tq.int_metrics(days, "ridership", by="year")[["year", "coverage", "width"]].round(2))
tq.plot_predictions(days.tail(120), "ridership", x="date")

# %% [markdown]
# ## Sets of classes
#
# For a classifier, the counterpart of an interval is a set of classes. One threshold for all would
# reach 90% by favouring the common classes; `by_class=True` promises it to the rare ones too. That
# is a promise on average, and a class with few rows varies widely, as its confidence bounds show.

# %%
jobs = tq.initial_validation_split(tq.datasets.hpc(), strata="class", seed=7)
classifier = tq.workflow("class ~ .", RandomForestClassifier(50)).fit(tq.training(jobs), seed=7)
sets = tq.validation(jobs).pipe(classifier.augment).pipe(tq.set_conformal, "class", by_class=True)
(
    tq.testing(jobs)
    .pipe(classifier.augment)
    .pipe(sets.augment, level=0.9)
    .pipe(tq.set_metrics, "class", by="class")
    .round(2)
)
