"""`deep_ensemble` and `mc_dropout`. PyTorch is imported only when one is fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from math import inf
from numbers import Real
from typing import Any, Self

from tidyuq._core.checks import check_choice, check_count, check_instance, check_proportion, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats, HoldsUserCode
from tidyuq.models.protocol import FittedModel, Model, TrainingSet
from tidyuq.predictions import Mode

type Factory = Callable[[int, int], Any]
"""From the numbers of inputs and outputs to a new `torch.nn.Module`."""


@dataclass(frozen=True, eq=False, repr=False)
class NetworkModel(HoldsUserCode, Model):
    """How networks are made and trained."""

    module: Factory | None
    epochs: int | None
    lr: float
    batch_size: int | None
    loss: str
    validation: float
    device: Any
    seed: int | None

    def __post_init__(self) -> None:
        if find_spec("torch") is None:
            raise TidyuqError(
                "Networks need PyTorch. Install the `deep` extra from a clone of tidyuq: "
                'pip install ".[deep]". Or use `tq.ensemble`, which takes any scikit-learn model.'
            )
        is_network = hasattr(self.module, "forward") and not isinstance(self.module, type)
        if self.module is not None and (is_network or not callable(self.module)):
            raise TidyuqError(
                "`module` must be a function or class that makes a new network, such as `lambda "
                f"inputs, outputs: nn.Linear(inputs, outputs)`, not {show(self.module)}."
            )
        if not isinstance(self.lr, Real) or not 0 < float(self.lr) < inf:
            raise TidyuqError(f"`lr` must be above 0, such as 0.003, not {show(self.lr)}.")
        check_choice(self.loss, "loss", ("gaussian", "mse", "cross_entropy"))
        check_proportion(self.validation, "validation")
        for name, least in (("epochs", 1), ("batch_size", 1), ("seed", 0)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, check_count(getattr(self, name), name, least))

    @property
    def mode(self) -> Mode | None:
        return "classification" if self.loss == "cross_entropy" else None

    @property
    def accepts_weights(self) -> bool:
        return True

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it cannot change, and copying would pickle `module`

    def __repr__(self) -> str:
        return f"<model: {self.name}>"


@dataclass(frozen=True, eq=False, repr=False)
class DeepEnsemble(NetworkModel):
    """The result of `deep_ensemble`."""

    members: int
    bootstrap: bool

    @property
    def name(self) -> str:
        return f"a deep ensemble of {self.members} networks"

    def fit(self, training: TrainingSet) -> FittedModel:
        from tidyuq.models.neural.fitting import fit_networks
        from tidyuq.models.neural.modules import perceptron

        factory = perceptron if self.module is None else self.module
        return fit_networks(self, training, factory, members=self.members, bootstrap=self.bootstrap)


def deep_ensemble(
    module: Factory | None = None,
    *,
    members: int = 10,
    epochs: int | None = None,
    lr: float = 0.003,
    batch_size: int | None = 128,
    loss: str = "gaussian",
    validation: float = 0.1,
    bootstrap: bool = False,
    device: Any = "cpu",
    seed: int | None = None,
) -> DeepEnsemble:
    """Neural networks that differ in their seeds, as a model for `workflow`.

    Its fits have two further types of prediction. ``type="variance"`` gives ``.pred``,
    ``.var_model`` (between members), ``.var_noise`` and ``.var_total``; for classes, the averaged
    probabilities with ``.entropy_model``, ``.entropy_noise`` and ``.entropy_total``, in nats.
    ``type="members"`` gives a block of rows for each ``.member``. `int_analytic` turns the
    variances into intervals, and `training_history` shows how training went. Members that see the
    same rows cannot show how far other rows would move the fit, so intervals for the mean
    (``type="conf_int"``) need `bootstrap`.

    Predictors and outcome are standardised inside the fit. A member that diverges is left out,
    with a warning. Importance weights steer the training, and do not count in the size of the
    noise. Where the members hold out fewer than 200 rows between them, further networks hold out
    the others, as in cross-validation. These help to pick the epoch and to measure the noise, and
    are not kept.

    This needs PyTorch, the ``deep`` extra: run ``pip install ".[deep]"`` in a clone of tidyuq.

    Parameters
    ----------
    module : callable, optional
        Given the numbers of inputs and outputs, returns a new `torch.nn.Module`. The default has
        two hidden layers of 64 ReLU units.
    members : int
        The number of networks.
    epochs : int, optional
        The number of passes over the rows. By default, the members train until they stop improving
        on their held-out rows, and keep the weights of the best epoch.
    lr : float
        Adam's learning rate.
    batch_size : int or None
        The most rows in a step. None means all of them.
    loss : {"gaussian", "mse", "cross_entropy"}
        With ``"gaussian"`` a second output learns how the noise varies from row to row, while the
        mean learns by squared error. With ``"mse"`` the noise is the same for all rows. Either way
        its size comes from held-out residuals, which also even out any differences that they do
        not bear out. An outcome of categories always uses ``"cross_entropy"``; name it to have
        whole numbers read as classes.
    validation : float
        The share of rows that each member holds out. Each pair of members holds out different
        rows, so the ensemble learns from all of them.
    bootstrap : bool
        Whether each member trains on a bootstrap sample of its rows. It refuses frequency weights.
    device : str or torch.device
        Where to train, such as ``"cuda"``. ``"auto"`` is a CUDA GPU if there is one, else the CPU.
        The fit is kept and predicts on the CPU.
    seed : int, optional
        By default, the seed of `Workflow.fit` or `fit_resamples`.

    Returns
    -------
    DeepEnsemble

    Examples
    --------
    >>> import tidyuq as tq
    >>> data = tq.datasets.concrete()
    >>> networks = tq.deep_ensemble(members=4, epochs=10)
    >>> fit = tq.workflow("compressive_strength ~ .", networks).fit(data, seed=1)
    >>> fit.predict(data, type="variance").columns.tolist()
    ['.pred', '.var_model', '.var_noise', '.var_total']
    """
    return DeepEnsemble(
        module=module,
        epochs=epochs,
        lr=lr,
        batch_size=batch_size,
        loss=loss,
        validation=validation,
        device=device,
        seed=seed,
        members=check_count(members, "members", least=2),
        bootstrap=check_instance(bootstrap, bool, "bootstrap", "True or False"),
    )


@dataclass(frozen=True, eq=False, repr=False)
class McDropout(NetworkModel):
    """The result of `mc_dropout`."""

    p: float | None
    passes: int

    @property
    def name(self) -> str:
        return f"Monte Carlo dropout of {self.passes} passes"

    def fit(self, training: TrainingSet) -> FittedModel:
        from tidyuq.models.neural.fitting import fit_networks
        from tidyuq.models.neural.modules import with_dropout

        factory = partial(with_dropout, self.module, self.p)
        return fit_networks(self, training, factory, passes=self.passes)


def mc_dropout(
    module: Factory | None = None,
    *,
    p: float | None = None,
    passes: int = 50,
    epochs: int | None = None,
    lr: float = 0.003,
    batch_size: int | None = 128,
    loss: str = "gaussian",
    validation: float = 0.2,
    device: Any = "cpu",
    seed: int | None = None,
) -> McDropout:
    """One neural network whose dropout stays on at prediction, as a model for `workflow`.

    Its fits have the same outputs as those of `deep_ensemble`, with each pass as a member. A pass
    drops the same units for every row, so a row's prediction does not depend on the other rows.
    All other layers, such as batch normalisation, predict as usual.

    Where the network holds out fewer than 200 rows, further networks hold out the others, as in
    cross-validation. These help to pick the epoch and to measure the noise, and are not kept.

    Parameters
    ----------
    module : callable, optional
        Given the numbers of inputs and outputs, returns a new `torch.nn.Module` that has dropout
        layers. The default has two hidden layers of 64 ReLU units, each followed by dropout.
    p : float, optional
        The rate of every dropout layer. By default it is 0.1, or what `module` sets.
    passes : int
        The number of passes through the network at prediction.
    epochs, lr, batch_size, loss, device, seed
        As for `deep_ensemble`.
    validation : float
        The share of rows that is held out, to stop training and to measure the noise.

    Returns
    -------
    McDropout

    Examples
    --------
    >>> import tidyuq as tq
    >>> cells = tq.datasets.cells()
    >>> fit = tq.workflow("class ~ .", tq.mc_dropout(epochs=5)).fit(cells, seed=1)
    >>> fit.predict(cells, type="variance").columns.tolist()
    ['.pred_class', '.pred_PS', '.pred_WS', '.entropy_model', '.entropy_noise', '.entropy_total']
    """
    return McDropout(
        module=module,
        epochs=epochs,
        lr=lr,
        batch_size=batch_size,
        loss=loss,
        validation=validation,
        device=device,
        seed=seed,
        p=None if p is None else check_proportion(p, "p"),
        passes=check_count(passes, "passes", least=2),
    )


@dataclass(frozen=True, eq=False)
class History:
    """The training of one fit's networks."""

    metric: str
    values: Floats
    """Members × epochs × 2: the metric on the training rows, and on the held-out rows."""
    kept_epoch: int
    """The epoch, from 1, whose weights predict."""
    diverged: Bools
