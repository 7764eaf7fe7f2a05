"""Fitted networks. They are apart from other fits because their classes need PyTorch."""

from tidyuq.models.neural.data import Scaling
from tidyuq.models.neural.fitting import TrainedNetworks
from tidyuq.models.neural.losses import CrossEntropy, MeanAndVariance, SquaredError
from tidyuq.storage.pickles.upgrades import alias, moved

moved("ensembles.neural.fitting.TrainedNetworks", TrainedNetworks)
moved("ensembles.neural.examples.Scaling", Scaling)
moved("ensembles.neural.losses.CrossEntropy", CrossEntropy)
alias("ensembles.neural.losses.SquaredError", SquaredError)
alias("ensembles.neural.losses.Gaussian", MeanAndVariance)
