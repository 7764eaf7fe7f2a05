# %% [markdown]
# # Decisions and monitoring
#
# A probability becomes useful when someone acts on it. Here we check that a model is worth acting
# on, find thresholds that come with a guarantee, and set an alarm for when the model goes stale.
#
# ## Is the model worth using?
#
# The `attrition` data says which of 1,470 employees left. We fit a logistic regression to
# bootstrap samples. On its own rows it looks well calibrated, as every such fit does. The solid
# curve allows for that, and shows what to expect of new rows.

# %%
from sklearn.ensemble import RandomForestClassifier

import tidyuq as tq

staff = tq.datasets.attrition()
leaving = tq.workflow(
    "Attrition ~ Age + OverTime + log(MonthlyIncome) + DistanceFromHome + NumCompaniesWorked"
    " + MaritalStatus + JobSatisfaction + BusinessTravel + YearsWithCurrManager",
    tq.logistic_reg(),
)
fits = tq.bootstraps(staff, 100, seed=1).pipe(tq.fit_resamples, leaving)
tq.cal_plot_optimism(fits)

# %% [markdown]
# `cal_decompose` says how much of the held-out Brier score a calibrator could remove, and tests
# whether that is more than chance.

# %%
tq.cal_decompose(fits, seed=1).round(4)

# %% [markdown]
# A threshold states what errors cost: someone who acts from a risk of 20% takes four false alarms
# to be worth one leaver found. The decision curve shows, for each such view, whether the model
# beats acting on everyone and on no one.

# %%
tq.plot_decision_curve(fits)

# %% [markdown]
# ## Catch 80%, and be 95% sure of it
#
# A threshold that catches just 80% of the leavers in one sample falls short in about half of all
# others. `add_risk_control` sets rows aside, and lowers the threshold as far as an exact binomial
# test asks.

# %%
split = tq.initial_split(staff, strata="Attrition", seed=1)
wary = tq.add_risk_control(leaving, metric=tq.sens, at_least=0.8, conf_level=0.95)
tested = tq.last_fit(split, wary, metrics=[tq.sens, tq.spec], seed=1)
print(tq.extract_fit(tested).steps[0].summary)
tq.collect_metrics(tested)[[".metric", "mean"]].round(2)

# %% [markdown]
# If the rows cannot support a promise, the error says what they can.

# %%
try:
    tq.add_risk_control(leaving, metric=tq.sens, at_least=0.99).fit(staff, seed=1)
except tq.TidyuqError as error:
    print(error)

# %% [markdown]
# ## A firm where fewer people leave
#
# Here 16% leave. For a firm where 5% do, `cal_estimate_prior` lowers the probabilities. Sensitivity
# does not depend on the prevalence, so it can still be controlled.

# %%
rarer = tq.cal_estimate_prior(fits, prevalence=0.05)
fit = (
    leaving.pipe(tq.add_step, rarer)
    .pipe(tq.add_risk_control, metric=tq.sens, at_least=0.8)
    .fit(staff, seed=1)
)
fit.augment(staff.head(3)).filter(like=".pred").round(3)

# %% [markdown]
# ## Decide only where you are right
#
# The `hpc` data has four classes of computing job. With `abstain=True` the rule decides the jobs on
# which it is at least 95% accurate, and marks the others as `.equivocal`, for a person to look at.
# `reportable_rate` is the share that it decides.

# %%
forest = tq.workflow("class ~ .", RandomForestClassifier())
picky = tq.add_risk_control(forest, metric=tq.accuracy, at_least=0.95, abstain=True)
jobs = tq.initial_split(tq.datasets.hpc(), seed=1).pipe(tq.last_fit, picky, metrics=tq.accuracy)
tq.collect_metrics(jobs)[[".metric", "mean"]].round(3)

# %% [markdown]
# ## An alarm for drift
#
# Guarantees hold while new rows are like the old. Every two weeks we refit a model of train
# ridership, and forecast the next 14 days. The predictions carry their `.origin` and `.horizon`,
# and both the intervals and the alarm treat each horizon as a series of its own.

# %%
watched = (
    tq.datasets.chicago()
    .pipe(tq.sliding_index, "date", lookback=730, assess_stop=14, step=14)
    .pipe(tq.fit_resamples, tq.workflow("ridership ~ . - date", tq.linear_reg()))
    .pipe(tq.collect_predictions, by="date")
    .pipe(tq.int_conformal_adaptive, "ridership", index="date", level=0.9)
    .pipe(tq.drift_test, "ridership", index="date", false_alarm=0.01, seed=1)
)
tq.int_metrics(watched, "ridership", by=".horizon")[[".horizon", "coverage", "width"]].round(2)

# %% [markdown]
# The evidence is the capital of a gambler who bets that errors have grown. If they have not, the
# chance that it ever reaches 100 is at most 1%, however often you look. Here it does, as ridership
# rises and the errors rise with it.

# %%
tq.plot_drift(watched, index="date", false_alarm=0.01)
