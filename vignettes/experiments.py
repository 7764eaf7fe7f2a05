# %% [markdown]
# # Experiments and effects
#
# An experiment raises two questions. How large is the difference? A bootstrap interval answers
# that. Could it be chance? Shuffling the treatment answers that, since it repeats the very lottery
# that assigned it.
#
# Here a shop shows a new checkout to about a third of 3,000 visitors. The data is simulated, so we
# know the truth: spending rises by 15%, and clicks per page view do not change.

# %%
import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import tidyuq as tq

random = np.random.default_rng(2)
is_new, views = random.random(3000) < 1 / 3, 1 + random.poisson(4, 3000)
visits = pd.DataFrame(
    {
        "arm": np.where(is_new, "new", "old"),
        "spend": random.lognormal(3, 0.8, 3000) * np.where(is_new, 1.15, 1),
        "views": views,
        "clicks": random.binomial(views, random.beta(3, 7, 3000)),
        "returned": random.random(3000) < 0.4,
    }
)

# %% [markdown]
# ## How large?
#
# We want a mean, a median and a ratio. Each function in the list takes the keywords that it has.
# A visitor's views are not independent of each other, so clicks per view is a ratio of two totals,
# and visitors are what we resample. With `simultaneous=True`, all three intervals hold at once.

# %%
measures = [tq.stat_mean, tq.stat_quantile, tq.stat_ratio]
arms = {"by": "arm", "reference": "old"}
columns = {"column": "spend", "numerator": "clicks", "denominator": "views"}

boots = tq.bootstraps(visits, seed=1)
intervals = tq.int_t(boots, measures, simultaneous=True, **columns, **arms)
tq.plot_intervals(intervals)

# %% [markdown]
# Dollars and click rates do not share an axis.
#
# ## Could it be chance?
#
# Three tests give three chances of a false finding. `adjust="max-t"` sets each measure against the
# most extreme of them in each shuffle. That costs less than Bonferroni's rule where measures move
# together, as a mean and a median do.

# %%
shuffles = tq.permutations(visits, "arm", seed=1)
tq.p_value(shuffles, measures, adjust="max-t", **columns, **arms)

# %% [markdown]
# The data counts as one of the shuffles, so 1,000 of them give no p-value below 1 in 1,001.
#
# ## No worse than before?
#
# A large p-value does not show that nothing changed. To claim that the new checkout costs at most
# 5 points of returning visitors, we need a lower bound above -0.05.

# %%
tq.int_bca(boots, tq.stat_mean, column="returned", side="lower", **arms)

# %% [markdown]
# The bound falls just short. Nothing did change, but 3,000 visitors are too few to show it.
#
# ## Odds ratios
#
# Nobody assigned overtime at random, so a regression has to allow for what goes with it.
# `transform` turns log odds into odds ratios. They belong on a logarithmic axis, where halving and
# doubling are equally far from 1.

# %%
staff = tq.datasets.attrition()
formula = "Attrition ~ OverTime + BusinessTravel + MaritalStatus + Age"
terms = ["OverTime", "BusinessTravel", "MaritalStatus"]

(
    tq.reg_intervals(staff, formula, model=tq.logistic_reg(), terms=terms, transform=np.exp)
    .pipe(tq.plot_intervals, log=True)
)  # fmt: skip

# %% [markdown]
# ## Average effects
#
# A change in risk is easier to act on than a ratio of odds. `avg_effects` predicts every employee
# with overtime and without, and compares the means. A number gets its average slope.

# %%
resamples = tq.bootstraps(staff, times=500, seed=1)
fits = tq.fit_resamples(resamples, tq.workflow(formula, tq.logistic_reg()))
tq.avg_effects(fits, ["OverTime", "Age"]).round(3)

# %% [markdown]
# It needs only predictions, so a tree serves as well, and `by` shows where the effect is largest.

# %%
tree = tq.workflow(formula, DecisionTreeClassifier(min_samples_leaf=40))
(
    resamples.head(200)
    .pipe(tq.fit_resamples, tree)
    .pipe(tq.avg_effects, "OverTime", by="MaritalStatus")
    .pipe(tq.plot_intervals)
)

# %% [markdown]
# These describe the model. They are causal only if it holds all that leads to both overtime and
# leaving.
#
# ## Few clusters
#
# Now ten stores of unequal size try a new layout, which has no effect. Customers of one store
# resemble each other, so there are ten independent units, however many rows there are.

# %%
store = np.repeat(np.arange(10), [20, 30, 40, 60, 80, 100, 130, 170, 240, 380])
baskets = pd.DataFrame({"store": store, "layout": store % 2})
baskets["spend"] = random.normal(50, 4, 10)[store] + random.normal(0, 10, len(store))

effect = {"data": baskets, "formula": "spend ~ layout", "terms": "layout", "seed": 1}
pd.concat([tq.reg_intervals(**effect), tq.reg_intervals(**effect, group="store", method="wild")])

# %% [markdown]
# The first row takes customers to be independent, and is far too sure. The second is the wild
# cluster bootstrap. Whole stores can be shuffled too. Five of ten can be chosen in only 252 ways,
# so each is listed once and the test is exact.

# %%
stores = tq.permutations(baskets, "layout", group="store")
tq.p_value(stores, tq.stat_mean, column="spend", by="layout", reference=0)
