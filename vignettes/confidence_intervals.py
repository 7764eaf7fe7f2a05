# %% [markdown]
# # Confidence intervals for any model
#
# A confidence interval says how much an estimate would move if the data were collected again. The
# bootstrap stands in for collecting it again: it draws samples of the rows with replacement, and
# computes the estimate on each. That needs no formula for a standard error, so it works for
# coefficients, for metrics and for any function that you can write.

# %%
import pandas as pd
from sklearn.linear_model import SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tidyuq as tq

concrete = tq.datasets.concrete()

# %% [markdown]
# ## Coefficients
#
# For a regression, one call does it all. The default is least squares with a symmetric bootstrap-t,
# whose standard errors hold even if the noise differs between rows. With `model=tq.logistic_reg()`,
# log odds get Firth's profile likelihood, which also copes with few events.

# %%
formula = "compressive_strength ~ cement + water + log(age)"
tq.reg_intervals(concrete, formula, seed=1)

# %% [markdown]
# `.estimate` is the value on the original data, and `.n` counts the resamples that gave a value.
#
# The long form takes any model that has coefficients. A pipeline is refitted whole in each
# resample, so the intervals allow for its preprocessing too. After the scaler, each coefficient is
# the change in strength for one standard deviation of its predictor.

# %%
descent = tq.workflow("compressive_strength ~ .", make_pipeline(StandardScaler(), SGDRegressor()))
fits = tq.bootstraps(concrete, times=500, seed=1).pipe(tq.fit_resamples, descent)
tq.int_pctl(fits, level=[0.8, 0.95]).query("term != '(Intercept)'").pipe(tq.plot_intervals)

# %% [markdown]
# The replicates themselves are a list column away. `unnest` stacks them into one frame.

# %%
replicates = fits.mutate(coefs=tq.map(".fit", tq.tidy)).unnest("coefs")
replicates.groupby("term", sort=False)["estimate"].agg(["mean", "std"]).round(2)

# %% [markdown]
# These intervals are for what the model estimates. A penalty shrinks coefficients, and the
# bootstrap does not undo that: a penalised model's interval is around the shrunken value.
#
# ## Three kinds of interval
#
# | Function | Method | Use it for |
# |---|---|---|
# | `int_pctl` | the middle of the replicates | a first look, and large samples |
# | `int_bca` | those quantiles, moved for bias and skewness | skewed or bounded statistics |
# | `int_t` | errors divided by their standard errors | small-sample means and coefficients |
#
# They agree when the replicates are symmetric, and part when they are not. Each takes a function
# of the resampled frame, which can return a number, a dict, a Series, a tidy frame or a model.
# Here are 40 lot sizes, a few of which are far larger than the rest.

# %%
ames = tq.datasets.ames()
lots = ames[["Lot_Area"]].sample(40, random_state=3).pipe(tq.bootstraps, times=1000, seed=1)


def mean_area(rows):
    return rows["Lot_Area"].mean()


tq.plot_replicates(lots, mean_area)

# %%
pd.concat([method(lots, mean_area) for method in (tq.int_pctl, tq.int_bca, tq.int_t)]).round(2)

# %% [markdown]
# A small sample of a skewed quantity usually has too few of its large values, so the true mean is
# more likely to lie far above the estimate than far below. BCa and the bootstrap-t reach further
# up for that reason. `int_t` uses a statistic's own `std.error` column if it has one; here it has
# none, so each resample gets a jackknife standard error, at up to 25 times the cost. For means,
# quantiles and ratios, [the built-in summaries](../tests_and_effects.md) avoid that cost.
#
# ## Metrics
#
# A metric is a function of a frame too, and extra arguments are passed on to it. Score a model on
# rows that it has not seen, and bootstrap those rows: the interval is for that fitted model's
# performance on new data.

# %%
split = tq.initial_split(tq.datasets.attrition(), prop=0.5, seed=1)
training, testing = tq.training(split), tq.testing(split)
small = tq.workflow("Attrition ~ Age + OverTime", tq.logistic_reg()).fit(training)
large = tq.workflow(
    "Attrition ~ Age + OverTime + MaritalStatus + JobSatisfaction + EnvironmentSatisfaction"
    " + BusinessTravel + log(MonthlyIncome)",
    tq.logistic_reg(),
).fit(training)

scored = large.augment(testing).assign(small=small.predict(testing, type="prob")[".pred_Yes"])
boots = tq.bootstraps(scored[["Attrition", ".pred_Yes", "small"]], times=2000, seed=1)
boots.pipe(tq.int_bca, tq.metric_set(tq.roc_auc, tq.brier_class), truth="Attrition")

# %% [markdown]
# To compare two models, bootstrap the difference. Both are then scored on the same rows, so what
# they share cancels. Two separate intervals can overlap even when the difference is clear.


# %%
def brier_gain(rows):
    before = tq.brier_class(rows, "Attrition", "small")[".estimate"].item()
    after = tq.brier_class(rows, "Attrition", ".pred_Yes")[".estimate"].item()
    return before - after


boots.pipe(tq.int_bca, brier_gain)

# %% [markdown]
# ## Clusters
#
# Drawing single rows takes them to be independent. Houses in one neighbourhood are not: they share
# whatever makes it dear or cheap. `group_bootstraps` draws whole neighbourhoods instead, and the
# interval functions follow suit. `int_t` uses the cluster jackknife's errors, and `int_bca` leaves
# out whole clusters.

# %%
price = tq.workflow("log(Sale_Price) ~ log(Gr_Liv_Area) + Year_Built", tq.linear_reg())
schemes = {
    "houses": tq.bootstraps(ames, seed=1),
    "neighbourhoods": tq.group_bootstraps(ames, "Neighborhood", seed=1),
}
both = pd.concat(
    resamples.pipe(tq.fit_resamples, price).pipe(tq.int_t).assign(drawn=name)
    for name, resamples in schemes.items()
)
both.assign(width=both[".upper"] - both[".lower"])[
    ["drawn", "term", ".lower", ".estimate", ".upper", "width"]
].round(4)

# %% [markdown]
# The estimates are the same, but the intervals are several times as wide. To speak of
# neighbourhoods in general there are only 28 independent pieces of evidence here, not 2,930.
#
# For a time series, `block_bootstraps` draws runs of consecutive rows, for `int_t` or `int_pctl`.
