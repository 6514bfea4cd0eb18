"""Modified run length: wavelet statistics of signals that run over a window's grey levels.

For each level, a signal holds the pixels in the runs of the commonest length. The counter filters it
into two bands F(u), and gives for each: Σ u F, Σ (u F)², max F, its u, and Σ F(u) F(u − lag) for six lags.
Haar's bands are whole numbers over √2, so their sums are exact, and float32 does the rest.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gputex.core.counting import Counting, Histogram, WordReader
from gputex.core.settings import Offset, Settings
from gputex.core.tracing import Number, as_single
from gputex.features.family import Planes, sliding_pass
from gputex.features.wavelets import WaveletFamily
from gputex.pixels.filling import Pass

AR_ORDER = 5
TIE = 1e-7  # for the place of a maximum: above the filters' rounding, and below any true difference
NULL_ENERGY = 1e-14  # below this, a band is only rounding noise
MOST_WHOLE_PIXELS = 512  # in a window whose determinants fit in 64 bits
# Along the null offset every run has length 1, which makes the signal the window's histogram.
SIGNALS: dict[str, Offset] = {"rows": (0, 0, 1), "columns": (0, -1, 0), "histogram": (0, 0, 0)}
BANDS = ("approx", "detail")
STATISTICS = {
    "mean": "The mean of u F(u)",
    "variance": "The variance of u F(u)",
    "max": "The greatest F(u)",
    "argmax": "The u of the greatest F(u)",
    **{f"ar{lag}": f"Autoregression coefficient {lag} of F(u)" for lag in range(1, AR_ORDER + 1)},
}
_MEANINGS = {
    f"{signal}_{band}_{statistic}": f"{meaning}, for the {band} band F of the {signal} signal."
    for signal in SIGNALS
    for band in BANDS
    for statistic, meaning in STATISTICS.items()
}
BAND_WORDS = 4 + AR_ORDER + 1


def autoregression(lags: list[Number]) -> list[Number]:
    """Solves the Yule-Walker equations by Levinson's recursion. A null signal gives zeros."""
    null = lags[0] < NULL_ENERGY
    error = lags[0]
    coefficients: list[Number] = []
    for order in range(1, len(lags)):
        explained = sum(c * lags[order - 1 - k] for k, c in enumerate(coefficients))
        reflection = (lags[order] - explained) / error
        coefficients = [
            c - reflection * mirror for c, mirror in zip(coefficients, coefficients[::-1], strict=True)
        ]
        coefficients.append(reflection)
        error = error * (1 - reflection * reflection)
    return [np.where(null, 0.0, coefficient) for coefficient in coefficients]


def band_statistics(sums: list[Number], length: int) -> list[Number]:
    """The nine features of a band, in the order of STATISTICS."""
    moment, squared_moment, peak, peak_at, *lags = sums
    mean = moment * (1 / length)
    variance = np.maximum(0.0, squared_moment * (1 / length) - mean * mean)
    return [mean, variance, peak, peak_at, *autoregression(lags)]


def whole_autoregression(lags: list[Number]) -> list[Number]:
    """The same for whole lags, by Cramer's rule. In float32, Levinson's recursion would lose four digits.

    The equations read the same backwards, so they split: three give a1 + a5, a2 + a4 and a3, and two give
    a1 − a5 and a2 − a4.
    """
    r0, r1, r2, r3, r4, r5 = lags

    def solved(adjugate: list[list[Number]], row: list[Number], sides: list[Number]) -> list[Number]:
        """For a symmetric matrix whose first row is `row`."""
        products = [(adjugate[0], row), *((own, sides) for own in adjugate)]
        determinant, *totals = (as_single(sum(map(np.multiply, *pair)), 2**63) for pair in products)
        share = np.where(r0 > 0, 1 / determinant, 0.0)
        return [total * share for total in totals]

    # The first matrix is [[a, b, c], [b, d, e], [c, e, f]].
    a, b, c, d, e, f = r0 + r4, r1 + r3, 2 * r2, r0 + r2, 2 * r1, 2 * r0
    xy, xz, yz = c * e - b * f, b * e - c * d, b * c - a * e
    adjugate = [[d * f - e * e, xy, xz], [xy, a * f - c * c, yz], [xz, yz, a * d - b * b]]
    outer, inner, middle = solved(adjugate, [a, b, c], [r1 + r5, r2 + r4, 2 * r3])
    tilts = solved([[r0 - r2, r3 - r1], [r3 - r1, r0 - r4]], [r0 - r4, r1 - r3], [r1 - r5, r2 - r4])
    ends = [((own + tilt) * 0.5, (own - tilt) * 0.5) for own, tilt in zip((outer, inner), tilts, strict=True)]
    return [ends[0][0], ends[1][0], middle, ends[1][1], ends[0][1]]


def whole_statistics(sums: list[Number], length: int) -> list[Number]:
    """`band_statistics`, from the sums of √2 F."""
    moment, squared_moment, peak, peak_at, *lags = sums
    most = length * MOST_WHOLE_PIXELS
    mean = as_single(moment, most) * (math.sqrt(0.5) / length)
    variance = as_single(length * squared_moment - moment * moment, length * most**2) * (0.5 / length**2)
    peak, peak_at = as_single(peak, most) * math.sqrt(0.5), as_single(peak_at, length)
    return [mean, variance, peak, peak_at, *whole_autoregression(lags)]


@dataclass(frozen=True)
class MRL(WaveletFamily):
    """Modified run-length features with settings of their own.

    Args:
        features: Names without "mrl_", such as "rows_approx_mean". By default, all 54.
        wavelet: A PyWavelets name or Wavelet.

    Examples:
        >>> gputex.extract(np.eye(8), gputex.MRL(["rows_approx_mean"]), window=3).array.shape
        (1, 8, 8)
    """

    prefix = "mrl"
    known = tuple(_MEANINGS)

    @classmethod
    def meanings(cls) -> dict[str, str]:
        return _MEANINGS

    def passes(self, settings: Settings, planes: Planes) -> list[Pass]:
        bank, levels, pixels = self.filter_bank(), settings.levels, math.prod(settings.window)
        length = (levels + bank.shape[1] - 1) // 2
        haar = bank.shape[1] == 2 and np.allclose(abs(bank), math.sqrt(0.5), rtol=1e-15, atol=0)
        whole = haar and pixels <= MOST_WHOLE_PIXELS
        statistics = whole_statistics if whole else band_statistics

        def evaluate(read: WordReader) -> tuple[Number, list[Number]]:
            bands = [[read(band, word) for word in range(BAND_WORDS)] for band in BANDS]
            # A wanted pixel is valid, so its window is never empty.
            return True, [feature for sums in bands for feature in statistics(sums, length)]

        rows = {
            signal: tuple(
                planes[f"mrl_{name}"] if name in self.features else -1
                for name in self.known
                if name.startswith(signal)
            )
            for signal in SIGNALS
        }
        rows = {signal: row for signal, row in rows.items() if max(row) >= 0}
        # An odd number of 32-bit words a signal lets a GPU's lanes read theirs from different banks.
        pitch = 2 * ((levels + 1) // 2 | 1)
        counting = Counting(
            "modes",
            levels,
            settings.window,
            groups=tuple((SIGNALS[signal],) for signal in rows),
            words=dict.fromkeys(BANDS, BAND_WORDS),
            histograms={
                "cell": Histogram(levels * max(settings.window), pixels),
                "signal": Histogram(33 * pitch, 2**16 - 1),  # the current one, and a copy for each lane
            },
            tables={"filter": np.sign(bank).astype(np.int32) if whole else bank},
            formulas=evaluate,
            planes=tuple(rows.values()),
            averaged=False,
            word_type=np.int64 if whole else np.float64,
            follows_runs=True,
            cooperative=True,
            constants={"taps": bank.shape[1], "lags": AR_ORDER + 1, "tie": TIE, "signal_pitch": pitch},
        )
        return [sliding_pass(counting)]
