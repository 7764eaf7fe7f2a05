# %% [markdown]
# # Choosing and deploying a model
#
# Everyone tries several models, picks the best and reports its score. That score is too good,
# since the winner was also lucky. Here we compare three kinds of model, ask how much of the win was
# luck, turn the winner's probabilities into decisions, test it once, and save it as one file.
#
# The `attrition` data says which of 1,470 employees left their company. The test rows are set
# aside first, and play no part in the choice.

# %%
import tempfile
from pathlib import Path

from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import tidyuq as tq

split = tq.initial_split(tq.datasets.attrition(), strata="Attrition", seed=1)
folds = tq.vfold_cv(tq.training(split), v=5, strata="Attrition", seed=2)

# %% [markdown]
# ## Try several models
#
# Each workflow gets a grid in its model's own parameter names. All candidates are fitted on the
# same folds. We judge them by the Brier score, the mean squared error of the probabilities, because
# the decisions below rest on those.

# %%
models = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
    "tree": DecisionTreeClassifier(min_samples_leaf=20),
    "forest": RandomForestClassifier(n_estimators=30),
}
workflows = {name: tq.workflow("Attrition ~ .", model) for name, model in models.items()}
grids = {
    "logistic": {"logisticregression__alpha": [1000, 300, 100, 30, 10, 1]},
    "tree": {"max_depth": [2, 4]},
    "forest": {"min_samples_leaf": [10, 2]},
}
tuned = tq.tune_grid(folds, workflows, grids, metrics=[tq.brier_class, tq.roc_auc])
tq.show_best(tuned, "brier_class")

# %%
tq.plot_tuning(tuned)

# %% [markdown]
# Much of each error bar comes from folds that are hard for every model.
# `compare_metrics` pairs the candidates fold by fold, and gives an interval for each difference.

# %%
leader = tq.show_best(tuned, n=1)[".config"].item()
tq.compare_metrics(tuned, reference=leader, metrics=tq.brier_class).pipe(tq.plot_intervals)

# %% [markdown]
# ## How much was luck?
#
# `selection_bias` makes the choice again on bootstraps of the held-out predictions, and scores each
# winner on the rows that were not drawn. Nothing is refitted. Here the correction is small, since
# the leading candidates make nearly the same predictions. It grows with many unlike candidates and
# few rows.

# %%
tq.selection_bias(tuned)[[".metric", ".config", "best", "corrected"]]

# %% [markdown]
# ## From probabilities to decisions
#
# `select_best` returns the winning workflow, ready to fit. With `rule="one_se"` it would take the
# first candidate within one standard error of the best, which is why the grids list the simplest
# settings first.
#
# Say that to miss someone who leaves costs five times as much as a needless talk with someone who
# stays. We add a calibrator, and the threshold with the least cost. Both learn from held-out
# predictions within the training rows.

# %%
final = (
    tq.select_best(tuned, "brier_class")
    .pipe(tq.add_calibration)
    .pipe(tq.add_threshold, costs={"fn": 5, "fp": 1})
)
print(final)

# %% [markdown]
# ## Test it once
#
# `last_fit` fits the whole workflow on the training rows and scores the test rows. The intervals
# say how far the score on all such employees may lie from that on these 368. Only about 60 of them
# left, so the sensitivity is the least certain.

# %%
tested = tq.last_fit(split, final, metrics=[tq.brier_class, tq.roc_auc, tq.sens, tq.spec])
tq.collect_metrics(tested, conf_level=0.95)[[".metric", "mean", ".lower", ".upper"]]

# %% [markdown]
# ## Deploy
#
# `extract_fit` gives the very fit that was tested, with its calibrator and threshold. It goes into
# one file, from which loading runs no code.

# %%
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "attrition.tq")
    tq.save(tq.extract_fit(tested), path)
    deployed = tq.load(path)

employees = tq.testing(split).head(5).to_dict("records")
deployed.augment(employees)[["Age", "OverTime", ".pred_Yes", ".pred_class"]]

# %% [markdown]
# [Choosing a model](../choosing) has the rules for grids, failed fits and intervals.
