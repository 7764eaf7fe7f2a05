# %% [markdown]
# # Uncertainty of predictions with the bootstrap
#
# A model fitted to another sample would predict something else. Refitting it on bootstrap resamples
# shows by how much. There are two questions, with very different answers:
#
# - A **confidence interval** is for the prediction itself: a mean or a probability. It shrinks
#   toward a point as the data grows.
# - A **prediction interval** is for one new outcome. It also holds the noise around that mean,
#   which no amount of data removes.

# %%
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tidyuq as tq

# %% [markdown]
# ## How sure is each person's chance of leaving?
#
# Take 500 employees, and a lasso logistic regression that tunes its own penalty. The scaling, the
# tuning and the choice of predictors are all redone in each resample, so the intervals allow for
# all three. A resample holds several copies of some people; the inner cross-validation keeps each
# person's copies in one fold, or it would reward overfitting and choose too weak a penalty.

# %%
people = tq.datasets.attrition().head(500)
lasso = LogisticRegressionCV(
    alphas=np.geomspace(50, 1, 5), l1_ratios=[1], cv=3, scoring="neg_log_loss"
)
leaving = tq.workflow("Attrition ~ .", make_pipeline(StandardScaler(), lasso))
fits = tq.bootstraps(people, times=300, seed=1).pipe(tq.fit_resamples, leaving)

chances = tq.int_boot_conf(fits).augment(people, level=0.9)
chances[["Age", "OverTime", ".pred_Yes", ".pred_Yes_lower", ".pred_Yes_upper"]].head().round(2)

# %% [markdown]
# `.pred_Yes` comes from the fit to all 500 people, and the bounds hold at least the middle 90% of
# the refits' predictions. 300 resamples give a fair picture; use 1,000 for bounds that you report.
# The resamples are not stratified: fixing the share who left would hide the uncertainty in it.

# %%
ranked = chances.assign(rank=chances[".pred_Yes"].rank(method="first"))
tq.plot_predictions(ranked, estimate=".pred_Yes", x="rank")

# %% [markdown]
# The model is fairly sure about those who are likely to stay, and far less sure of the size of a
# high risk. These intervals show the effect of sampling alone. They cannot show a bias that every
# refit shares, such as the lasso's pull toward the average.
#
# ## How good is the model, really?
#
# The same fits tell how much the model flatters itself. `apparent` is its score on the rows that it
# was fitted to. `optimism` is how much better a refit scores on its own resample than on the
# original rows, and `corrected` takes that off. `out_of_bag` scores each refit on the rows that it
# did not see, which errs on the gloomy side, and `boot_632_plus` blends that with `apparent`.

# %%
tq.optimism(fits).round(3)

# %% [markdown]
# ## A mean, or a new outcome?
#
# With a numeric outcome both questions can be asked. Here the strength of concrete at 28 days is a
# curve in the amount of cement, fitted to half of the mixtures.

# %%
split = tq.datasets.concrete().query("age == 28").pipe(tq.initial_split, prop=0.5, seed=1)
curve = tq.workflow("compressive_strength ~ cement + I(cement^2)", tq.linear_reg())
curves = tq.training(split).pipe(tq.bootstraps, seed=1).pipe(tq.fit_resamples, curve)

kinds = {
    "1. mean, pointwise": tq.int_boot_conf(curves),
    "2. mean, simultaneous": tq.int_boot_conf(curves, simultaneous=True),
    "3. new outcome": tq.int_boot_pred(curves),
}
held_out = pd.concat(
    intervals.augment(tq.testing(split), level=0.9).assign(interval=name)
    for name, intervals in kinds.items()
)
tq.plot_predictions(held_out, "compressive_strength", x="cement", by="interval")

# %%
tq.int_metrics(held_out, "compressive_strength", by="interval")[
    ["interval", "coverage", "width"]
].round(2)

# %% [markdown]
# The confidence intervals miss most of the outcomes, as they should: they are about the mean. Each
# pointwise interval holds the mean at its own point 90% of the time. The simultaneous band is
# wider, since it must hold the mean at every point at once; use it to judge the curve's shape.
#
# Only the prediction interval is meant to hold outcomes. It adds to each refit's prediction the
# errors made on rows that were left out, so it takes the noise to be the same everywhere, and it
# has no guarantee. For one that has, see `int_conformal_cv` and the vignette on prediction
# intervals.
