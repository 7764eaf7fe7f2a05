"""The block length that best estimates the variance of a series' mean."""

import math

import numpy as np

from tidyuq._objects import Floats

FEWEST_TIMES = 11
"""A shorter series has too few lags to tell where its correlation ends."""


def optimal_block_length(series: Floats, *, stationary: bool) -> float:
    """Politis and White (2004), as corrected by Patton, Politis and White (2009).

    NaN counts as the mean, and so adds nothing to any autocovariance.
    """
    from scipy import fft

    n = len(series)
    centred = np.nan_to_num(series - np.nanmean(series))
    centred /= np.abs(centred).max()
    quiet_run = max(5, int(math.log10(n)))
    last_lag = min(math.ceil(math.sqrt(n)) + quiet_run, n - 2)
    size = fft.next_fast_len(n + last_lag, real=True)
    products = fft.irfft(np.abs(fft.rfft(centred, size)) ** 2, size)[: last_lag + 1]

    # The bandwidth is twice the lag at which a run of negligible correlations begins.
    squares = centred**2
    without_first, without_last = (
        np.maximum(squares.sum() - np.cumsum(end[: last_lag + 1]), 0)
        for end in (squares, squares[::-1])
    )
    threshold = 2 * math.sqrt(math.log10(n) / n)
    negligible = np.abs(products) < threshold * np.sqrt(without_first * without_last)
    quiet = np.flatnonzero(np.convolve(negligible[:-1], np.ones(quiet_run), "valid") == quiet_run)
    bandwidth = min(2 * max(quiet[0], 1), last_lag) if len(quiet) else last_lag

    lags = np.arange(1, bandwidth + 1)
    tapered = 2 * np.minimum(1, 2 * (1 - lags / bandwidth)) * products[lags]
    bias, variance = lags @ tapered, products[0] + tapered.sum()
    longest = math.ceil(min(3 * math.sqrt(n), n / 3))
    if variance == 0:
        return longest
    return float(min(np.cbrt((1 if stationary else 1.5) * n * (bias / variance) ** 2), longest))
