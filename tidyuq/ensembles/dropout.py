"""Monte Carlo dropout (Gal and Ghahramani 2016)."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from tidyuq._checks import check_count, check_proportion
from tidyuq.ensembles.networks import Factory, NetworkModel
from tidyuq.models.protocol import FittedModel, TrainingSet


@dataclass(frozen=True, eq=False, repr=False)
class McDropout(NetworkModel):
    """The result of `mc_dropout`."""

    p: float | None
    passes: int

    @property
    def name(self) -> str:
        return f"Monte Carlo dropout of {self.passes} passes"

    def fit(self, training: TrainingSet) -> FittedModel:
        from tidyuq.ensembles.neural.fitting import fit_networks
        from tidyuq.ensembles.neural.modules import with_dropout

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
