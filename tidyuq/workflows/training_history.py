"""How the training of each network went."""

import numpy as np

from tidyuq._core.errors import TidyuqError
from tidyuq._frames import AnyFrame, Labels, backend_named
from tidyuq.models.ensembles.networks import History
from tidyuq.workflows.fit import Fit, check_fit


def training_history(fit: Fit) -> AnyFrame:
    """The error of each network after each epoch, on its training and held-out rows.

    Parameters
    ----------
    fit : Fit
        A fitted workflow whose model is `deep_ensemble` or `mc_dropout`.

    Returns
    -------
    DataFrame
        ``.member``, ``epoch``, ``.set`` (``training`` or ``validation``), ``.metric`` (``rmse`` on
        the model's scale, or ``mn_log_loss``), ``.estimate`` and ``.kept``, which marks the epoch
        whose weights the member predicts with. A member that diverged has no such epoch. The
        training figure is gathered during the epoch, with any dropout on.

    Examples
    --------
    >>> import tidyuq as tq
    >>> networks = tq.workflow("compressive_strength ~ .", tq.deep_ensemble(members=2, epochs=3))
    >>> history = tq.training_history(networks.fit(tq.datasets.concrete(), seed=1))
    >>> history.drop(columns=".estimate").tail(3)
        .member  epoch        .set .metric  .kept
    9         2      2  validation    rmse  False
    10        2      3    training    rmse   True
    11        2      3  validation    rmse   True
    """
    workflow = check_fit(fit)
    history = getattr(workflow.fitted, "history", None)
    if not isinstance(history, History):
        raise TidyuqError(
            f"`fit` is {workflow.description}, which has no training history. Only "
            "`deep_ensemble` and `mc_dropout` keep one."
        )
    member, epoch, rows = np.indices(history.values.shape).reshape(3, -1)
    columns = {
        ".member": member + 1,
        "epoch": epoch + 1,
        ".set": Labels(rows, ("training", "validation")),
        ".metric": Labels.constant(history.metric, len(rows)),
        ".estimate": history.values.ravel(),
        ".kept": (epoch + 1 == history.kept_epoch) & ~history.diverged[member],
    }
    return (workflow.backend or backend_named("pandas")).build(columns)
