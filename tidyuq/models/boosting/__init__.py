"""XGBoost, LightGBM and CatBoost. None is imported here: a user who has a model has done that."""
