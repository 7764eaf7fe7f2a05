# %% [markdown]
# # Deep ensembles and dropout
#
# Networks that are trained from different seeds agree where they have seen data, and disagree
# where they have not. Their disagreement is the *model variance*. An outcome also scatters around
# the best possible prediction, and that *noise variance* is usually the larger part. A prediction
# interval needs both.
#
# The networks here need PyTorch, the `deep` extra: run `pip install ".[deep]"` in a clone of
# tidyuq.

# %%
import pandas as pd
from plotnine import (
    aes,
    geom_line,
    geom_vline,
    ggplot,
    labs,
    scale_colour_manual,
    scale_y_log10,
    theme_bw,
)
from sklearn.ensemble import GradientBoostingRegressor
from torch import nn

import tidyuq as tq

split = tq.initial_split(tq.datasets.concrete(), seed=1)
train, test = tq.training(split), tq.testing(split)
outcome = "compressive_strength"

# %% [markdown]
# ## A deep ensemble
#
# `deep_ensemble` is a model like any other. By default it standardises the data and trains ten
# small networks, each with one output for the mean and one for the noise variance.

# %%
fit = tq.workflow(f"{outcome} ~ .", tq.deep_ensemble()).fit(train, seed=1)
variances = fit.predict(test, type="variance")
print(variances.head().round(1))

# %% [markdown]
# Each member holds out a tenth of the rows. Those rows decide which epoch's weights are kept (the
# dashed line). They also set the size of the noise variance, which the training rows would
# understate, as the gap between the two sets of curves shows.

# %%
history = tq.training_history(fit).rename(columns=lambda name: name.lstrip("."))
(
    ggplot(history.assign(curve=history.groupby(["member", "set"], observed=True).ngroup()))
    + geom_line(aes("epoch", "estimate", colour="set", group="curve"), alpha=0.6)
    + geom_vline(xintercept=history["epoch"][history["kept"]].max(), linetype="dashed")
    + scale_y_log10()
    + scale_colour_manual(["#0072B2", "#D55E00"])
    + labs(x="Epoch", y="RMSE of each member", colour="Rows")
    + theme_bw()
)

# %% [markdown]
# ## Intervals need the noise
#
# `int_analytic` gives the mean plus or minus 1.96 standard deviations. The variance between members
# alone, which the usual recipe reports, describes the fit, and misses many outcomes.


# %%
def coverage(bounded):
    metrics = tq.int_metrics(bounded, outcome)
    return metrics[["coverage", "width", "interval_score"]].iloc[0].round(2)


full = tq.int_analytic(fit).augment(test)
margin = 1.96 * fit.predict(test, type="variance")[".var_model"] ** 0.5
narrow = full.assign(
    **{".pred_lower": full[".pred"] - margin, ".pred_upper": full[".pred"] + margin}
)

print(
    pd.DataFrame(
        {
            "model variance alone": coverage(narrow),
            "model and noise": coverage(full),
        }
    )
)

# %%
tq.plot_predictions(full, outcome)

# %% [markdown]
# ## Far from the data
#
# No mixture in the data has more than 540 kg of cement in a cubic metre. Beyond that the members
# part ways, and the interval widens. Take that as a warning and no more: nothing can ensure
# coverage where there are no data.

# %%
typical = train.drop(columns=["cement", outcome]).median()
sweep = pd.DataFrame({"cement": range(100, 1201, 20)}).assign(**typical)
print(sweep[["cement"]].join(fit.predict(sweep, type="variance"))[::11].round(1))
tq.plot_predictions(tq.int_analytic(fit).augment(sweep), x="cement")

# %% [markdown]
# ## With a guarantee
#
# Those intervals assume normal errors. Conformal intervals assume only that the calibration rows
# and the new rows are exchangeable. The normalised score keeps the ensemble's view of which rows
# are hard, and learns the multiplier of the standard deviation in place of 1.96.

# %%
halves = tq.initial_split(test, prop=0.5, seed=2)
conformal = tq.int_conformal_split(tq.training(halves), fit, score="normalized")
print(coverage(conformal.augment(tq.testing(halves))))

# %% [markdown]
# ## Dropout, your own network, or no network
#
# `mc_dropout` trains one network and leaves its dropout on when predicting, so that each pass acts
# as a member. It is cheaper to train, but its model variance depends on the dropout rate as much as
# on the data. For a design of your own, give either model a function of the numbers of inputs and
# outputs. `ensemble` does the same with any scikit-learn model that takes a seed.


# %%
def wide(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 128), nn.GELU(), nn.Linear(128, outputs))


models = {
    "dropout": tq.mc_dropout(p=0.05),
    "own network": tq.deep_ensemble(wide, members=6, epochs=150, lr=0.01),
    "boosting": tq.ensemble(GradientBoostingRegressor(subsample=0.5), members=5),
}
fits = {
    name: tq.workflow(f"{outcome} ~ .", model).fit(train, seed=1) for name, model in models.items()
}
print(
    pd.DataFrame({name: coverage(tq.int_analytic(one).augment(test)) for name, one in fits.items()})
)

# %% [markdown]
# ## Classes
#
# For classes, the members' probabilities are averaged, and entropy takes the place of variance.
# The noise part is the members' mean entropy: each of them finds the row ambiguous. The model's
# part is the rest: they disagree. Rows with most of that are good ones to label next.

# %%
cells = tq.initial_validation_split(tq.datasets.cells(), strata="class", seed=1)
classifier = tq.workflow("class ~ .", tq.deep_ensemble()).fit(tq.training(cells), seed=1)
entropies = classifier.predict(tq.testing(cells), type="variance")
print(entropies.nlargest(3, ".entropy_model").round(2).to_string())

# %% [markdown]
# The probabilities go to calibrators and prediction sets as any model's do.

# %%
sets = tq.set_conformal(classifier.augment(tq.validation(cells)), "class")
predicted = classifier.augment(tq.testing(cells))
print(tq.set_metrics(sets.augment(predicted, level=0.9), "class").round(2).to_string(index=False))
tq.cal_plot_breaks(predicted, "class")
