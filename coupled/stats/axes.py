"""Which axis of the prompt moves the score.

Two things can make an idle axis look guilty. One is the luck of the questions, which a test over questions
rules out. The other is the company that its values keep: in a sample of 12 formats, "greek" may by chance
go with the worst template. Where the design allows it, an axis is measured with all the others held fixed.
Where it does not, the axis must also stand out among the formats, and survive each other axis as a rival.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import fdtrc, fdtri, stdtrit

from coupled.stats.intervals import DIFFERENCE, mean_interval
from coupled.stats.spread import spread

MOST_INFLATION = 3  # holding the other axes fixed may multiply an axis's variance by this much
ENOUGH_SPARE = 5  # spare degrees of freedom at which a test among formats has some power


class AxisEffect(NamedTuple):
    sd: float  # the standard deviation of the score that the axis causes
    low: float
    high: float
    p: float
    separable: bool  # measured with every other axis held fixed


class Design:
    """The axes that vary over a set of formats. `axes` gives each one's value, as an integer, per format."""

    def __init__(self, axes: Mapping[str, np.ndarray]) -> None:
        self.axes = {name: codes for name, codes in axes.items() if len(np.unique(codes)) > 1}
        self.bases = {name: _basis(codes) for name, codes in self.axes.items()}
        cells = len(set(zip(*self.axes.values(), strict=True)))
        self.full_grid = cells == prod(basis.shape[1] + 1 for basis in self.bases.values())
        self._span, self._contrasts = cache(self._find_span), cache(self._find_contrasts)

    def others(self, axis: str) -> list[str]:
        return [name for name in self.axes if name != axis]

    def span(self, axes: Iterable[str]) -> np.ndarray:
        """An orthonormal basis [formats, k] of the effects of these axes, and of a constant."""
        return self._span(tuple(axes))

    def contrasts(self, axis: str, fixed: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """The directions [formats, k] that `axis` adds to `fixed`, and how much of each is left (0 to 1)."""
        return self._contrasts(axis, tuple(fixed))

    def separable(self, axis: str) -> bool:
        _, left = self.contrasts(axis, self.others(axis))
        return len(left) == self.bases[axis].shape[1] and bool(np.mean(left**-2.0) <= MOST_INFLATION)

    def unexplained(self, effects: np.ndarray, axes: Iterable[str]) -> tuple[float, int]:
        """The mean square of the `effects` [formats] that `axes` leave, and its degrees of freedom."""
        span = self.span(axes)
        spare = len(effects) - span.shape[1]
        return (float(np.sum((effects - span @ (span.T @ effects)) ** 2) / spare) if spare else np.nan), spare

    def needs_formats_test(self, separable: bool, spare: int) -> bool:
        """Whether chance company is a risk. In a sample, that includes interactions between axes."""
        return not separable or (not self.full_grid and spare >= ENOUGH_SPARE)

    def _find_span(self, axes: tuple[str, ...]) -> np.ndarray:
        formats = len(next(iter(self.axes.values())))
        return orth(np.hstack([np.ones((formats, 1)), *(self.bases[name] for name in axes)]), rcond=1e-9)

    def _find_contrasts(self, axis: str, fixed: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        span, basis = self.span(fixed), self.bases[axis]
        directions, left, _ = np.linalg.svd(basis - span @ (span.T @ basis), full_matrices=False)
        return directions[:, left > 1e-6], left[left > 1e-6]


def axis_effects(parts: np.ndarray, design: Design, level: float = 0.95) -> dict[str, AxisEffect]:
    """Each axis's effect, from the `deviations` [questions, formats]. The p-values are not yet adjusted.

    Once an axis is clear, it is held fixed and the rest are tried again, so that a large effect does not
    hide a smaller one.
    """
    clear: dict[str, AxisEffect] = {}
    while True:
        rest = {
            axis: _effect(parts, design, axis, list(clear), level)
            for axis in design.axes
            if axis not in clear
        }
        passing = [axis for axis in rest if rest[axis].p <= (1 - level) / len(design.axes)]
        if not passing:
            return clear | rest
        best = min(passing, key=lambda axis: rest[axis].p)
        clear[best] = rest[best]


def group_difference(
    parts: np.ndarray, design: Design, axis: str, weights: np.ndarray, level: float = 0.95
) -> tuple[float, float, float]:
    """A difference between two groups of one axis's values, and its interval.

    `weights` [formats] sum to 1 over the first group and to -1 over the second.
    """
    separable = design.separable(axis)
    fixed = design.others(axis) if separable else []
    directions, _ = design.contrasts(axis, fixed)
    basis = design.bases[axis]
    weights = directions @ np.linalg.solve(basis.T @ directions, basis.T @ weights)
    found = mean_interval(parts @ weights, DIFFERENCE, level=level)
    square, spare = design.unexplained(parts.mean(axis=0), [axis, *fixed])
    if not design.needs_formats_test(separable, spare):
        return found.mean, found.low, found.high
    reach = stdtrit(spare, (1 + level) / 2) * np.sqrt(square * np.sum(weights**2))
    low, high = np.minimum(found.low, found.mean - reach), np.maximum(found.high, found.mean + reach)
    return found.mean, float(low), float(high)


def questions_test(parts: np.ndarray) -> float:
    """The p-value for "every column of `parts` [questions, k] has mean 0", by Box's approximate F test."""
    n, moved = len(parts), int(np.count_nonzero(np.abs(parts).max(axis=1, initial=0) > 1e-9))
    if n < 2 or not moved:
        return 1.0
    floor = 2.0 ** (1 - moved)  # the chance that all the questions that move do so the same way
    covariance = np.atleast_2d(np.cov(parts, rowvar=False))
    noise = np.trace(covariance)
    if noise < 1e-20:
        return floor
    freedom = noise**2 / np.sum(covariance**2)
    return max(float(fdtrc(freedom, freedom * (n - 1), n * np.sum(parts.mean(axis=0) ** 2) / noise)), floor)


def _effect(parts: np.ndarray, design: Design, axis: str, clear: list[str], level: float) -> AxisEffect:
    formats, separable = parts.shape[1], design.separable(axis)
    fixed = design.others(axis) if separable else clear
    directions, left = design.contrasts(axis, fixed)
    projected, freedom = parts @ directions, len(left)
    square, spare = design.unexplained(parts.mean(axis=0), [axis, *fixed])
    if not freedom or not (separable or spare):
        return AxisEffect(np.nan, np.nan, np.nan, np.nan, separable)

    p = questions_test(projected)
    if design.needs_formats_test(separable, spare):
        ratio = np.sum(projected.mean(axis=0) ** 2) / freedom / max(square, 1e-24)
        p = max(p, float(fdtrc(freedom, spare, ratio)))
    if separable:
        found = spread(projected / left, formats, level)
        return AxisEffect(found.sd, found.low, found.high, p, separable)

    for rival in design.others(axis):
        p = max(p, questions_test(parts @ design.contrasts(axis, [*clear, rival])[0]))
    found = spread(projected, formats, level)
    chance = freedom * square / (formats - 1)  # what an idle axis would pick up from the others
    variance = min(found.variance, found.seen**2 - chance)
    least = min(found.low**2, found.seen**2 - chance * fdtri(freedom, spare, level), variance)
    least = least if p < 1 - level else 0  # a rival axis may be what causes it all
    high = spread(parts, formats, level).high  # chance company can also hide an effect, up to the whole
    return AxisEffect(float(np.sqrt(max(variance, 0))), float(np.sqrt(max(least, 0))), high, p, separable)


def _basis(codes: np.ndarray) -> np.ndarray:
    """An orthonormal basis [formats, values - 1] of the differences between one axis's values."""
    indicators = (codes[:, None] == np.unique(codes)).astype(float)
    return orth(indicators - indicators.mean(axis=0), rcond=1e-9)
