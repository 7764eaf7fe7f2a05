"""What every fitted ensemble does: pool its members, and split its uncertainty into two parts."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq.models.coefficients import Coefficients
from tidyuq.models.distribution import Distribution, DistributionOfRows, symmetric
from tidyuq.models.protocol import Detail, FittedModel, no_coefficients
from tidyuq.predictions import Classes, Estimates


@dataclass(frozen=True, eq=False)
class FittedEnsemble(FittedModel):
    """An equal mixture of its members' predictive distributions."""

    model: Any
    classes: Classes | None
    numbers: tuple[int, ...]
    """The members' numbers, from 1, without those of members that were left out."""
    bootstrapped: bool = field(default=False, kw_only=True)

    @property
    def native(self) -> Any:
        return self.model

    @abstractmethod
    def outputs(self, x: Any) -> Iterator[Floats]:
        """For each member in turn, a row for each of one or more rows of `x`.

        The columns are the mean and the noise variance, or else the classes' probabilities.
        """

    @property
    def detail_types(self) -> tuple[str, ...]:
        return ("variance", "members")

    def predict(self, x: Any) -> Floats:
        mean: Floats = np.asarray(sum(self._outputs(x))) / len(self.numbers)
        return mean[:, 0] if self.classes is None else mean

    def coefficients(self) -> Coefficients:
        raise no_coefficients("An ensemble")

    def distributions(self, *, of_mean: bool) -> DistributionOfRows | None:
        if self.classes is not None or (of_mean and not self.bootstrapped):
            return None
        return self._of_mean if of_mean else self._of_outcome

    @property
    def distribution_remedy(self) -> str:
        if self.classes is not None:
            return ""
        return (
            ", or an ensemble with `bootstrap=True`: members that see the same rows cannot show "
            "how far other rows would move the fit"
        )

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

    def _of_outcome(self, x: Any) -> Distribution:
        mean, model_variance, noise_variance = self._moments(x)
        return symmetric(mean, model_variance + noise_variance)

    def _of_mean(self, x: Any) -> Distribution:
        """The true mean is one more draw beside the members, from which both are estimated."""
        (mean, model_variance, _), df = self._moments(x), len(self.numbers) - 1
        return symmetric(mean, model_variance * (1 + 2 / (df or np.nan)), df)

    def _outputs(self, x: Any) -> Iterable[Floats]:
        width = 2 if self.classes is None else len(self.classes)
        return self.outputs(x) if len(x) else np.empty((len(self.numbers), 0, width))

    def _estimates(self, output: Floats) -> Estimates:
        return {"numeric": output[:, 0]} if self.classes is None else self.classes.estimates(output)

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
