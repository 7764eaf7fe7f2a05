"""The settings that `deep_ensemble` and `mc_dropout` share. PyTorch is not imported here."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from math import inf
from numbers import Real
from typing import Any, TypeAlias

from tidyuq._checks import check_choice, check_count, check_proportion, show
from tidyuq._objects import HoldsUserCode
from tidyuq.errors import TidyuqError
from tidyuq.models.protocol import Model
from tidyuq.predictions import Mode

Factory: TypeAlias = Callable[[int, int], Any]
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

    def __repr__(self) -> str:
        return f"<model: {self.name}>"
