# %% [markdown]
# # Calibrating probabilities
#
# A model is calibrated if, of the rows to which it gives a probability of 0.7, about 70% are
# events. Many models rank rows well and still fail at this. Here we find the fault, mend it, check
# the mend, and then use the probabilities to make decisions.
#
# The `cells` data has measurements of 2,019 cell images, each poorly (`PS`) or well (`WS`)
# segmented. The model learns from the training rows, the calibrator from the validation rows, and
# the test rows judge both.

# %%
import tempfile
from pathlib import Path

from sklearn.naive_bayes import GaussianNB

import tidyuq as tq

split = tq.initial_validation_split(tq.datasets.cells(), strata="class", seed=1)
bayes = tq.workflow("class ~ .", GaussianNB(), event="PS")
fit = bayes.fit(tq.training(split))
validation = fit.augment(tq.validation(split))
test = fit.augment(tq.testing(split))

score = tq.metric_set(tq.roc_auc, tq.brier_class)
score(test, "class")

# %% [markdown]
# ## Diagnose
#
# The AUC, which sees only the ranking, is fair. The Brier score is the mean squared error of the
# probabilities, and it is worse than the 0.23 that the share of `PS` cells would score as a
# constant guess. The plot shows why: naive Bayes counts correlated measurements as separate
# evidence, so nearly all its probabilities are close to 0 or 1, and the event rates there are not.

# %%
tq.cal_plot_breaks(test, "class")

# %% [markdown]
# Fewer bins have more rows in each, and so narrower error bars.

# %%
tq.cal_plot_breaks(test, "class", num_breaks=5)

# %% [markdown]
# ## Mend
#
# A calibrator maps the model's probabilities to better ones. It must learn from rows that the
# model has not seen, since a model is surer, and more often right, on its own training rows.
#
# Platt scaling is a logistic regression on the logit of the probability. It has two parameters, so
# it needs few rows, and it keeps the ranking.

# %%
platt = tq.cal_estimate_logistic(validation, "class")
test.pipe(tq.cal_apply, platt).pipe(score, "class")

# %% [markdown]
# Isotonic regression assumes only that the map never decreases. It can follow any such shape, but
# wants more rows, and its flat steps tie some rows together.

# %%
isotonic = tq.cal_estimate_isotonic(validation, "class")
test.pipe(tq.cal_apply, isotonic).pipe(score, "class")

# %%
test.pipe(tq.cal_apply, isotonic).pipe(tq.cal_plot_windowed, "class")

# %% [markdown]
# ## Compare
#
# One small test set is a noisy judge, and choosing a method by it would use it up. Cross-validation
# on the training rows does better: each fold's calibrator learns from the other folds' held-out
# predictions. Beta calibration has three parameters, and can bend each tail on its own.

# %%
folds = tq.vfold_cv(tq.training(split), v=10, strata="class", seed=2)
fits = tq.fit_resamples(folds, bayes)
validated = tq.cal_validate_beta(fits)
tq.collect_metrics(validated)

# %%
tq.collect_predictions(validated).pipe(tq.cal_plot_breaks, "class")

# %% [markdown]
# `cal_validate` runs several methods on the same folds, and `compare_metrics` puts intervals on
# their paired differences. Here each is set against Platt scaling, and an interval wholly below 0
# marks a better method. The distortion is far from a line on the logit scale, so the flexible
# methods win.

# %%
methods = ["logistic", "logistic_smooth", "beta", "isotonic", "isotonic_boot", "venn_abers"]
differences = tq.cal_validate(fits, methods=methods).pipe(tq.compare_metrics, reference="logistic")
tq.plot_intervals(differences)

# %% [markdown]
# There is little to choose among those. We take the mean of isotonic maps on bootstrap samples,
# and let it learn from the held-out predictions of all the folds.

# %%
calibrator = tq.cal_estimate_isotonic_boot(fits, seed=3)
validation, test = tq.cal_apply(validation, calibrator), tq.cal_apply(test, calibrator)
score(test, "class")

# %% [markdown]
# ## Decide
#
# Suppose that discarding a good cell costs twice as much as keeping a poorly segmented one. With
# calibrated probabilities, the cheapest rule in theory calls a cell `PS` from a probability of
# 2 / (2 + 1). The validation rows agree: the cost is low and nearly flat around there.

# %%
performance = tq.threshold_perf(validation, "class", costs={"fn": 1, "fp": 2})
tq.plot_thresholds(performance)

# %%
decided = tq.make_class_pred(test, threshold=2 / 3)
tq.metric_set(tq.sens, tq.spec)(decided, "class")

# %% [markdown]
# ## Say when the model does not know
#
# A conformal prediction set holds the true class with a chosen probability, on average over new
# cells, whether or not the model is calibrated. Doubtful cells get both classes. The guarantee
# needs rows that neither the model nor the calibrator has learnt from, as the validation rows are.

# %%
sets = tq.set_conformal(validation, "class")
test.pipe(sets.augment, level=0.9).pipe(tq.set_metrics, "class")

# %% [markdown]
# ## Deploy
#
# The model, the calibrator and the sets become one fit, which saves to one file. To have a workflow
# learn such [steps](../steps.md) itself, use `add_calibration` and `add_sets`.

# %%
whole = fit.pipe(tq.add_step, calibrator).pipe(tq.add_step, sets, level=0.9)
with tempfile.TemporaryDirectory() as folder:
    tq.save(whole, Path(folder) / "cells.tq")
    served = tq.load(Path(folder) / "cells.tq")

served.predict(tq.testing(split).head())

# %% [markdown]
# ## Other kinds of prediction
#
# | Predictions | Methods |
# |---|---|
# | several classes | `multinomial`, `temperature`, `isotonic`, `beta` |
# | margins, such as an SVM's | `logistic`, `isotonic`, `venn_abers` |
# | numbers | `linear`, with or without `smooth=True`; `isotonic` |
#
# Every method takes `by=`, for a separate map in each group, and `weights=`.
