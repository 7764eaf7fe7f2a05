"""What every fitted ensemble does: pool its members, and split its uncertainty into two parts."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tidyuq._objects import Floats
from tidyuq.models.predicting import as_estimates
from tidyuq.models.protocol import Detail, FittedModel
from tidyuq.predictions.classes import Classes
from tidyuq.predictions.predictions import Estimates, PredictionType


@dataclass(frozen=True, eq=False)
class FittedEnsemble(FittedModel):
    """An equal mixture of its members' predictive distributions."""

    model: Any
    classes: Classes | None
    numbers: tuple[int, ...]
    """The members' numbers, from 1. A member that was left out leaves a gap."""
    bootstrapped: bool = field(default=False, kw_only=True)

    @property
    def varies_with_the_rows(self) -> bool:
        return self.bootstrapped

    @property
    def n_draws(self) -> float:
        return len(self.numbers)

    @abstractmethod
    def outputs(self, x: Any) -> Iterator[Floats]:
        """For each member in turn, a row for each of one or more rows of `x`.

        The columns are the mean and the noise variance, or else the classes' probabilities.
        """

    @property
    def types(self) -> tuple[PredictionType, ...]:
        return ("numeric",) if self.classes is None else ("class", "prob")

    @property
    def detail_types(self) -> tuple[str, ...]:
        return ("variance", "members")

    def predict(self, x: Any, types: Collection[PredictionType]) -> Estimates:
        return self._estimates(np.asarray(sum(self._outputs(x))) / len(self.numbers))

    def moments(self, x: Any) -> Floats | None:
        return self._moments(x) if self.classes is None else None

    def details(self, x: Any, kind: str) -> list[Detail]:
        if kind == "variance":
            return [self._variances(x) if self.classes is None else self._entropies(x)]
        return [
            Detail(
                self._estimates(output),
                {".var_noise": output[:, 1]} if self.classes is None else {},
                {".member": number},
            )
            for number, output in zip(self.numbers, self._outputs(x), strict=True)
        ]

    def _outputs(self, x: Any) -> Iterable[Floats]:
        width = 2 if self.classes is None else len(self.classes)
        return self.outputs(x) if len(x) else np.empty((len(self.numbers), 0, width))

    def _estimates(self, output: Floats) -> Estimates:
        return as_estimates(output[:, 0] if self.classes is None else output, self.classes)

    def _moments(self, x: Any) -> Floats:
        """The law of total variance, by Welford's update, so that one member is held at a time."""
        mean, squares, noise = np.zeros((3, len(x)))
        for count, output in enumerate(self._outputs(x), 1):
            step = output[:, 0] - mean
            mean += step / count
            squares += step * (output[:, 0] - mean)
            noise += output[:, 1]
        return np.stack([mean, squares / len(self.numbers), noise / len(self.numbers)])

    def _variances(self, x: Any) -> Detail:
        mean, model, noise = self._moments(x)
        parts = {".var_model": model, ".var_noise": noise, ".var_total": model + noise}
        return Detail({"numeric": mean}, parts)

    def _entropies(self, x: Any) -> Detail:
        """Noise is the members' mean entropy, and the rest is the model's."""
        from scipy.special import entr

        mean, noise = np.zeros((len(x), 1)), np.zeros(len(x))
        for output in self._outputs(x):
            mean = mean + output
            noise += entr(output).sum(axis=1)
        mean, noise = mean / len(self.numbers), noise / len(self.numbers)
        # Where the members agree, rounding can leave the total below its part.
        total = np.maximum(entr(mean).sum(axis=1), noise)
        parts = {".entropy_model": total - noise, ".entropy_noise": noise, ".entropy_total": total}
        return Detail(self._estimates(mean), parts)
