# %% [markdown]
# # Working with split tables
#
# Every resampling function returns a *split table*, with one row for each split of the data. You
# add columns to it with functions of your own, and turn any column back into a plain data frame.
# This page shows how, and which scheme suits which data.

# %%
import math
from functools import partial

import numpy as np
import polars as pl
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tidyuq as tq

# %% [markdown]
# ## Splits
#
# Set the test rows aside first, and resample only the training rows. `strata` gives each set the
# same distribution of a column; a numeric one is cut at its quartiles.

# %%
first = tq.initial_split(tq.datasets.concrete(), strata="compressive_strength", seed=1)
train = tq.training(first)
folds = tq.vfold_cv(train, v=5, seed=2)
print(folds)

# %% [markdown]
# A split has an *analysis* set to fit on and an *assessment* set to judge the fit by. The table
# holds one copy of the data and a seed, and takes rows only when you ask for them, so thousands
# of splits need next to no memory.

# %%
split = folds["splits"][0]
print(tq.analysis(split).shape, tq.assessment(split).shape, split.out_id[:5])

# %% [markdown]
# ## `mutate`, `map` and `unnest`
#
# `tq.map` applies a function to each row's cell of one or more columns, and `mutate` stores the
# results, whatever their type. Later columns can use earlier ones.

# %%
line = tq.workflow("compressive_strength ~ cement + water + log(age)", tq.linear_reg())


def score(split, fit):
    return tq.rmse(fit.augment(tq.assessment(split)), "compressive_strength")


fitted = folds.mutate(
    fit=tq.map("splits", lambda split: line.fit(tq.analysis(split))),
    coefficients=tq.map("fit", tq.tidy),
    score=tq.map(["splits", "fit"], score),
)
print(fitted)

# %% [markdown]
# `unnest` stacks a column of frames, dicts, lists or numbers beside the ids. `filter`, `select` and
# `head` pick from the table.

# %%
print(fitted.unnest("score"))
print(fitted.filter(id="Fold1").unnest("coefficients").round(3))

# %% [markdown]
# Fitting and scoring a workflow is so common that `fit_resamples` does it in one step, and faster.
# Its result is still a split table.

# %%
print(folds.pipe(tq.fit_resamples, line).pipe(tq.collect_metrics))

# %% [markdown]
# ## The same in polars
#
# Frames come back in the library that they went in, and one seed gives the same rows in both.

# %%
houses = tq.datasets.ames(backend="polars")


def median_prices(split):
    return tq.analysis(split).group_by("Central_Air").agg(pl.col("Sale_Price").median())


print(
    tq.bootstraps(houses, times=200, seed=1)
    .mutate(prices=tq.map("splits", median_prices))
    .unnest("prices")
    .group_by("Central_Air")
    .agg(std_error=pl.col("Sale_Price").std())
    .sort("Central_Air")
)

# %% [markdown]
# ## Which scheme?
#
# Splits should differ from each other as your data differs from the data to come.
# [Which method should I use?](../methods.md#resampling) has the table of schemes.
#
# ### Groups
#
# Houses on one street sell for similar prices. Ordinary folds therefore say how well a model does
# in the neighbourhoods that it knows, and folds of whole neighbourhoods how well it does in new
# ones. For a model that looks at nearby houses, the two are far apart. With `.` in the formula,
# subtract the group, as in `y ~ . - Neighborhood`, or name it if it is meant as a predictor.

# %%
nearby = tq.workflow("log(Sale_Price) ~ Longitude + Latitude", KNeighborsRegressor(10))
schemes = {
    "rows": tq.vfold_cv(houses, v=5, seed=1),
    "neighbourhoods": tq.group_vfold_cv(houses, "Neighborhood", v=5, balance="rows", seed=1),
}
for name, table in schemes.items():
    error = table.pipe(tq.fit_resamples, nearby, metrics=tq.mae).pipe(tq.collect_metrics)
    print(f"Folds of {name}: mean absolute error {error['mean'][0]:,.0f}")

# %% [markdown]
# ### Time
#
# A forecast must be fitted on the past alone. Here each window has all the years so far, and is
# assessed on the next. The rows may come in any order, with ties and gaps.

# %%
years = tq.sliding_period(tq.datasets.chicago(), "date", "year", lookback=math.inf, skip=9)
tq.plot_splits(years)

# %% [markdown]
# ### Permutations
#
# Shuffling a column breaks its link to the others. If the real statistic lies far outside the
# shuffled ones, chance alone does not explain it. The p-value counts the real data as one of the
# shuffles, so it is never 0.


# %%
def correlation(rows):
    return rows["compressive_strength"].corr(rows["fly_ash"])


shuffles = tq.permutations(train, "compressive_strength", times=999, seed=1)
print(tq.p_value(shuffles, correlation))
tq.plot_replicates(shuffles, correlation)

# %% [markdown]
# ## With scikit-learn
#
# A split table is a valid `cv=`. The best score of a search is too good, because it was picked for
# being the best. `nested_cv` resamples each analysis set again: the inner splits choose, and the
# outer assessment set, which had no say, judges the choice.

# %%
neighbours = make_pipeline(StandardScaler(), KNeighborsRegressor())
grid = {"kneighborsregressor__n_neighbors": [1, 3, 9]}


def tune(split, inner):
    def x_and_y(rows):
        return rows.drop(columns="compressive_strength"), rows["compressive_strength"]

    search = GridSearchCV(neighbours, grid, cv=inner, scoring="neg_root_mean_squared_error")
    search.fit(*x_and_y(tq.analysis(split)))
    (k,) = search.best_params_.values()
    return {"k": k, "rmse": -search.score(*x_and_y(tq.assessment(split)))}


print(
    tq.nested_cv(train, outside=folds, inside=partial(tq.vfold_cv, v=4))
    .mutate(tuned=tq.map(["splits", "inner_resamples"], tune))
    .unnest("tuned")
)

# %% [markdown]
# In the other direction, `manual_rset` makes a split table from any scikit-learn splitter, or from
# row positions of your own.

# %%
print(tq.manual_rset(tq.datasets.cells(), StratifiedKFold(3, shuffle=True), strata="class", seed=1))
young = np.flatnonzero(train["age"] <= 28)
print(tq.manual_rset(train, [(young, None)]))
