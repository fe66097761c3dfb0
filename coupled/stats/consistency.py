"""How often repeated replies to one question are right, and how well they agree (arXiv 2502.08943)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import ndtri, xlogy

from coupled.stats.intervals import check_level


def proportion_interval(
    share: ArrayLike, count: ArrayLike, level: float = 0.95
) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval for each `share` of `count` replies. It keeps its width at 0 and at 1."""
    check_level(level)
    share, count = np.asarray(share, dtype=float), np.asarray(count, dtype=float)
    with np.errstate(divide="ignore", invalid="ignore"):
        pull = ndtri((1 + level) / 2) ** 2 / count
        centre = (share + pull / 2) / (1 + pull)
        reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return np.clip(centre - reach, 0, share), np.clip(centre + reach, share, 1)


def consistency(sizes: ArrayLike, owners: ArrayLike) -> np.ndarray:
    """The sum of share x ln(share) for each question, from its clusters of equal answers.

    `sizes` [clusters] counts replies, and `owners` [clusters] gives the index of each cluster's question.
    The result is 0 when all replies agree, and -ln(k) when k replies all differ.
    """
    sizes, owners = np.asarray(sizes, dtype=float), np.asarray(owners, dtype=np.intp)
    shares = sizes / np.bincount(owners, sizes)[owners]
    return np.bincount(owners, xlogy(shares, shares))


def cluster_vectors(vectors: ArrayLike, similarity: float) -> np.ndarray:
    """A cluster label for each of `vectors` [replies, width].

    Two clusters join while the mean cosine between them is at least `similarity`. Unlike chaining
    neighbours, this does not let one reply that hedges join two opposite answers.
    """
    vectors = np.asarray(vectors, dtype=float)
    if len(vectors) < 2:
        return np.ones(len(vectors), dtype=int)
    return fcluster(linkage(vectors, "average", metric="cosine"), 1 - similarity, criterion="distance")
