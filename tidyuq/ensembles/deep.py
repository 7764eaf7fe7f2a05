"""Deep ensembles (Lakshminarayanan, Pritzel and Blundell 2017)."""

from dataclasses import dataclass
from typing import Any

from tidyuq._checks import check_count, check_instance
from tidyuq.ensembles.networks import Factory, NetworkModel
from tidyuq.models.protocol import FittedModel, TrainingSet


@dataclass(frozen=True, eq=False, repr=False)
class DeepEnsemble(NetworkModel):
    """The result of `deep_ensemble`."""

    members: int
    bootstrap: bool

    @property
    def name(self) -> str:
        return f"a deep ensemble of {self.members} networks"

    def fit(self, training: TrainingSet) -> FittedModel:
        from tidyuq.ensembles.neural.fitting import fit_networks
        from tidyuq.ensembles.neural.modules import perceptron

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
    with a warning. Where the members hold out fewer than 200 rows between them, further networks
    hold out the others, as in cross-validation. These help to pick the epoch and to measure the
    noise, and are not kept.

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
        Whether each member trains on a bootstrap sample of its rows.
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
