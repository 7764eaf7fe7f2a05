"""How badly each class conforms, given its row's probabilities (rows × classes)."""

import numpy as np

from tidyuq._objects import Floats


def adaptive_scores(
    probabilities: Floats, draws: Floats | None, penalty: float, unpenalized: int
) -> Floats:
    """APS (Romano, Sesia and Candès 2020) and RAPS (Angelopoulos et al. 2021), less 1.

    The score is the probability of all likelier classes, plus a drawn share of the class's own,
    plus `penalty` for each place beyond `unpenalized`. Tied classes share the best place. Summing
    from the unlikely end keeps a tiny probability apart from 0, which 1 - p would not.
    """
    n_classes = probabilities.shape[1]
    order = np.argsort(probabilities, axis=1)
    ascending = np.take_along_axis(probabilities, order, axis=1)
    ends_tie = np.diff(ascending, axis=1, append=np.inf) > 0
    last_tied = np.where(ends_tie, np.arange(n_classes), n_classes - 1)
    last_tied = np.minimum.accumulate(last_tied[:, ::-1], axis=1)[:, ::-1]
    running = np.cumsum(ascending, axis=1)
    no_likelier = np.take_along_axis(running, last_tied, axis=1)
    if draws is not None:
        no_likelier -= draws[:, None] * ascending
    # Dividing by the total gives every row's likeliest class the very same score.
    ranked = -no_likelier / running[:, -1:]
    if penalty:
        ranked += penalty * np.maximum(n_classes - last_tied - unpenalized, 0)
    scores = np.empty(ranked.shape)
    np.put_along_axis(scores, order, ranked, axis=1)
    return scores


def row_draws(probabilities: Floats, key: int) -> Floats:
    """A uniform number for each row that depends only on `key` and the row's own values.

    Numbers drawn by position would give the same one to every row that is predicted alone.
    """
    state = np.full(len(probabilities), key, np.uint64)
    for column in probabilities.T:
        state ^= (column.astype(np.float32) + 0).view(np.uint32)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # those of SplitMix64
            state *= np.uint64(multiplier)
            state ^= state >> np.uint64(31)
    return state / 2.0**64
