"""Grey-level co-occurrence features.

Each formula takes the pairs of a window or a region: p is their symmetric, normalised matrix, with
levels i and j from 1. `pairs.sum` is the distribution of i + j, `pairs.difference` that of abs(i − j),
`pairs.level` that of i, and `pairs.cell` is p itself. `pairs.information` is 2 HX − HXY.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gputex.backends.tally import Tally
from gputex.core.errors import InputError
from gputex.core.settings import Groups, Settings, whole_numbers
from gputex.core.tracing import Number
from gputex.features.directional import Directional
from gputex.features.family import Planes, sliding_pass
from gputex.features.formulas import Formulas
from gputex.features.glcm.pairs import count_pairs, find_second_eigenvalue
from gputex.features.glcm.region_pairs import RegionPairs
from gputex.pixels.filling import Pass
from gputex.pixels.regions import Regions

Pairs = Any  # pairs.WindowPairs or pairs.RegionPairs

FORMULAS = Formulas()


@FORMULAS.declare("8ZQL", "glcm_JointEnergy")
def asm(pairs: Pairs) -> Number:
    """Orderliness, Σ p²: high where few kinds of pair occur."""
    return pairs.cell.energy


@FORMULAS.declare("ACUI", "glcm_Contrast")
def contrast(pairs: Pairs) -> Number:
    """The size of local changes, Σ (i − j)² p."""
    return pairs.difference.mean(lambda d: d * d)


def _covariance(pairs: Pairs) -> Number:
    return (pairs.sum.variance - contrast(pairs)) * 0.25


@FORMULAS.declare("NI2N", "glcm_Correlation")
def correlation(pairs: Pairs) -> Number:
    """The linear dependence of neighbours, Σ (i − μ)(j − μ) p / σ²; 1 with one level."""
    spread = variance(pairs)
    return np.where(spread > 0, _covariance(pairs) / spread, 1.0)


@FORMULAS.declare("UR99", "glcm_SumSquares")
def variance(pairs: Pairs) -> Number:
    """The spread of the levels, Σ (i − μ)² p, which is (Var(i + j) + Var(i − j)) / 4."""
    return (pairs.sum.variance + contrast(pairs)) * 0.25


@FORMULAS.declare("WF0Z", "glcm_Idm")
def idm(pairs: Pairs) -> Number:
    """Smoothness, Σ p / (1 + (i − j)²): the inverse difference moment."""
    return pairs.difference.mean(lambda d: 1 / (1 + d * d))


@FORMULAS.declare("ZGXS", "glcm_SumAverage")
def sum_average(pairs: Pairs) -> Number:
    """The mean of i + j."""
    return pairs.sum.mean()


@FORMULAS.declare("OEEB")
def sum_variance(pairs: Pairs) -> Number:
    """The variance of i + j."""
    return pairs.sum.variance


@FORMULAS.declare("P6QZ", "glcm_SumEntropy")
def sum_entropy(pairs: Pairs) -> Number:
    """The entropy of i + j, in bits."""
    return pairs.sum.entropy


@FORMULAS.declare("TU9B", "glcm_JointEntropy")
def entropy(pairs: Pairs) -> Number:
    """The variety of pairs, HXY = −Σ p log2 p."""
    return pairs.cell.entropy


@FORMULAS.declare("D3YU", "glcm_DifferenceVariance")
def difference_variance(pairs: Pairs) -> Number:
    """The variance of abs(i − j)."""
    return pairs.difference.variance


@FORMULAS.declare("NTRS", "glcm_DifferenceEntropy")
def difference_entropy(pairs: Pairs) -> Number:
    """The entropy of abs(i − j), in bits."""
    return pairs.difference.entropy


@FORMULAS.declare("R8DG", "glcm_Imc1")
def imc1(pairs: Pairs) -> Number:
    """Dependence of any kind, (HXY − 2 HX) / HX, where HX is the entropy of i; 0 with one level."""
    marginal = pairs.level.entropy
    return np.where(marginal > 0, (0 - pairs.information) / marginal, 0.0)


@FORMULAS.declare("JN9H", "glcm_Imc2")
def imc2(pairs: Pairs) -> Number:
    """Dependence of any kind, sqrt(1 − exp(−2 (2 HX − HXY)))."""
    return np.sqrt(np.maximum(0.0, 0 - np.expm1(-2 * pairs.information)))


@FORMULAS.declare(pyradiomics="glcm_MCC")
def mcc(pairs: Pairs) -> Number:
    """The second largest abs(eigenvalue) of p(i, j) / sqrt(px(i) px(j)); 1 with one level."""
    return pairs.second_eigenvalue


@FORMULAS.declare("GYBY", "glcm_MaximumProbability")
def joint_maximum(pairs: Pairs) -> Number:
    """The share of the commonest cell, max p."""
    return pairs.cell.peak


@FORMULAS.declare("60VM", "glcm_JointAverage")
def joint_average(pairs: Pairs) -> Number:
    """The mean level, μ = Σ i p."""
    return sum_average(pairs) * 0.5


@FORMULAS.declare("TF7R", "glcm_DifferenceAverage")
def difference_average(pairs: Pairs) -> Number:
    """The mean size of local changes, Σ abs(i − j) p."""
    return pairs.difference.mean()


@FORMULAS.declare("8S9J")
def dissimilarity(pairs: Pairs) -> Number:
    """The same as the difference average."""
    return difference_average(pairs)


@FORMULAS.declare("IB1Z", "glcm_Id")
def inverse_difference(pairs: Pairs) -> Number:
    """Smoothness, Σ p / (1 + abs(i − j))."""
    return pairs.difference.mean(lambda d: 1 / (1 + d))


@FORMULAS.declare("NDRX", "glcm_Idn")
def inverse_difference_normalised(pairs: Pairs) -> Number:
    """Smoothness, Σ p / (1 + abs(i − j) / L), for L levels."""
    return pairs.difference.mean(lambda d: 1 / (1 + d / pairs.levels))


@FORMULAS.declare("1QCO", "glcm_Idmn")
def idm_normalised(pairs: Pairs) -> Number:
    """Smoothness, Σ p / (1 + (i − j)² / L²), for L levels."""
    return pairs.difference.mean(lambda d: 1 / (1 + (d / pairs.levels) ** 2))


@FORMULAS.declare("E8JP", "glcm_InverseVariance")
def inverse_variance(pairs: Pairs) -> Number:
    """The prevalence of small changes, Σ p / (i − j)² over i ≠ j."""
    return pairs.difference.mean(lambda d: (d > 0) / np.maximum(d * d, 1))


@FORMULAS.declare("QWB0", "glcm_Autocorrelation")
def autocorrelation(pairs: Pairs) -> Number:
    """High for bright, coarse texture, Σ i j p."""
    return (pairs.sum.mean(lambda s: s * s) - contrast(pairs)) * 0.25


@FORMULAS.declare("DG8W", "glcm_ClusterTendency")
def cluster_tendency(pairs: Pairs) -> Number:
    """The same as the sum variance, Σ (i + j − 2μ)² p."""
    return sum_variance(pairs)


@FORMULAS.declare("7NFM", "glcm_ClusterShade")
def cluster_shade(pairs: Pairs) -> Number:
    """Skew towards bright or dark patches, Σ (i + j − 2μ)³ p."""
    return pairs.sum.central_moment(3)


@FORMULAS.declare("AE86", "glcm_ClusterProminence")
def cluster_prominence(pairs: Pairs) -> Number:
    """The weight of unusually bright or dark patches, Σ (i + j − 2μ)⁴ p."""
    return pairs.sum.central_moment(4)


@dataclass(frozen=True)
class GLCM(Directional):
    """Co-occurrence features with settings of their own.

    Args:
        features: Names without "glcm_", or "all". By default, Haralick's first 13.
        offsets: (row, column) or (z, row, column) steps. By default 4 directions, or 13 in a volume.
        aggregate: "mean" of the features over the offsets; "merge" of the matrices; or "none".
        distances: Each offset is used at each of these multiples.
        weights: For regions with "merge": the factor of each offset's matrix.

    References:
        Haralick, Shanmugam and Dinstein, "Textural features for image classification", 1973.
        Zwanenburg and others, "Image biomarker standardisation initiative", arXiv:1612.07003.

    Examples:
        >>> across = gputex.GLCM(["contrast"], offsets=[(0, 1)])
        >>> float(gputex.measure(np.tile([0.0, 1.0], (8, 4)), across, levels=2)["glcm_contrast"][0])
        1.0
    """

    distances: Any = (1,)

    prefix = "glcm"
    symmetric = True
    formulas = FORMULAS
    known = tuple(FORMULAS)
    usual = 13
    apart = ("glcm_mcc",)

    def __post_init__(self) -> None:
        super().__post_init__()
        distances = whole_numbers(self.distances, "each distance")
        if not distances or min(distances) < 1:
            raise InputError(f"distances must be whole numbers from 1, not {self.distances!r}")
        self._set(distances=distances)

    def _distances(self) -> tuple[int, ...]:
        return self.distances

    def passes(self, settings: Settings, planes: Planes) -> list[Pass]:
        groups, averaged = self.window_groups(settings), self.aggregate != "none"
        countings = []
        if summed := [feature for feature in self.features if feature != "mcc"]:
            formulas = [FORMULAS[feature] for feature in summed]
            countings.append(
                count_pairs(formulas, settings, groups, self.plane_rows(summed, settings, planes), averaged)
            )
        if "mcc" in self.features:
            countings.append(
                find_second_eigenvalue(settings, groups, self.plane_rows(["mcc"], settings, planes), averaged)
            )
        return [sliding_pass(counting) for counting in countings]

    def tally(self, regions: Regions, groups: Groups) -> Tally:
        return regions.pairs(groups, self.weights)

    def summarise(self, regions: Regions, groups: Groups) -> RegionPairs:
        return RegionPairs(self.tally(regions, groups), regions, len(groups))
