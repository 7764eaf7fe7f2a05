"""Small boosters of each library, and data with categories and missing values."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from support import linear_columns

LIBRARIES = ["xgboost", "lightgbm", "catboost"]
PREDICTORS = ["x1", "x2", "g"]


def table(n=300, seed=0):
    data = pd.DataFrame(linear_columns(n, seed))
    return data.assign(
        g=pd.Categorical(data["g"], ["c", "a", "b"]),
        x2=data["x2"].mask(np.arange(n) % 11 == 0),
        grade=np.array(["low", "mid", "top"])[np.digitize(data["y"], [0.5, 2])],
    )


def booster(library, role="Regressor", trees=8, **settings):
    """With no seed and no word on logging or files, as users write them."""
    if library == "xgboost":
        return getattr(xgboost, f"XGB{role}")(n_estimators=trees, n_jobs=1, **settings)
    if library == "lightgbm":
        return getattr(lightgbm, f"LGBM{role}")(n_estimators=trees, n_jobs=1, **settings)
    settings = {"depth": 3, "learning_rate": 0.3} | settings
    return getattr(catboost, f"CatBoost{role}")(trees, thread_count=1, **settings)


def bare(library, role="Regressor", trees=8, **settings):
    """As it must be written to be fitted by itself, quietly and with one result."""
    quiet = {
        "xgboost": {},
        "lightgbm": {"verbose": -1},
        "catboost": {"verbose": 0, "allow_writing_files": False},
    }
    return booster(library, role, trees, random_state=1, **quiet[library], **settings)


def categories(library, *names):
    """CatBoost alone must be told which columns are categories."""
    return {"cat_features": list(names)} if library == "catboost" else {}
