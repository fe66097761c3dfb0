"""The cross-scored estimate for a pair of models, unless a check on it fails."""

from dataclasses import dataclass

import numpy as np

from coupled.analysis.compare.score_grid import Grid, Pair
from coupled.stats import cross
from coupled.stats.intervals import mean_interval
from coupled.stats.seeds import per_question


class Withheld(Exception):
    """Why a pair has no cross-scored estimate."""


@dataclass(frozen=True)
class CrossScored:
    difference: np.ndarray  # d [cells], NaN where the pair has no sample
    log_ratio_a: np.ndarray  # l(y_a) [cells]
    log_ratio_b: np.ndarray


def was_cross_scored(grid: Grid, pair: Pair) -> bool:
    """Whether either model has scored any response of the other."""
    return any(
        grid.has(f"logprob_under.{scorer}") and not np.isnan(_under(grid, author, scorer)).all()
        for author, scorer in ((pair.a, pair.b), (pair.b, pair.a))
    )


def cross_scored(grid: Grid, pair: Pair) -> CrossScored:
    """The terms of the estimate. Raises `Withheld` if they are incomplete or cannot be trusted."""
    tokenizers = [grid.labels("tokenizer", model) for model in (pair.a, pair.b)]
    if all(tokenizers) and tokenizers[0] != tokenizers[1]:
        raise Withheld("they have different tokenizers, and cross-scoring needs one")
    if not was_cross_scored(grid, pair):
        raise Withheld("they were not cross-scored. Run the sweep again with cross_score=true")
    if not pair.seeded:
        raise Withheld("their samples have no seeds to pair them by")

    shared = ~np.isnan(pair.difference)
    l_a = np.where(shared, grid.values("logprob", pair.a) - _under(grid, pair.a, pair.b), np.nan)
    l_b = np.where(shared, _under(grid, pair.b, pair.a) - grid.values("logprob", pair.b), np.nan)
    # Identical responses are scored first, so the scored part of a study is no fair sample of it.
    if missing := np.count_nonzero(shared & (np.isnan(l_a) | np.isnan(l_b))):
        raise Withheld(
            f"{missing:,} of their {pair.samples:,} samples are not cross-scored. "
            "Run the sweep again with cross_score=true"
        )

    centre = _centres(grid, pair)
    terms_a, terms_b = cross.terms(pair.scores_a, centre, l_a), cross.terms(pair.scores_b, centre, l_b)
    drift = cross.weight_drift(l_a[shared], l_b[shared])
    if abs(drift) > cross.WEIGHT_LIMIT:
        raise Withheld(
            f"the weights should average zero, but lie {abs(drift):.1f} standard errors from it, so the "
            "log-probabilities are not those that the responses were sampled with"
        )
    with np.errstate(invalid="ignore"):  # both values can be minus infinity at the edge of top-p
        forced_a = _under(grid, pair.a, pair.a) - _under(grid, pair.a, pair.b)
        forced_b = _under(grid, pair.b, pair.a) - _under(grid, pair.b, pair.b)
    changes = [
        cross.terms(pair.scores_a, centre, forced_a) - terms_a,
        cross.terms(pair.scores_b, centre, forced_b) - terms_b,
    ]
    shift = abs(cross.forcing_shift([change[shared] for change in changes]))
    se = mean_interval(per_question(terms_a + terms_b, pair.starts).mean).se
    if shift > cross.SHIFT_LIMIT * se:
        raise Withheld(
            f"teacher forcing does not reproduce the decoded log-probabilities: it moves diff by "
            f"{shift:.2g}, over a quarter of se ({se:.2g}). LLM.int8 and 16-bit rounding can do this"
        )
    return CrossScored(terms_a + terms_b, l_a, l_b)


def closeness(grid: Grid, pair: Pair, scored: CrossScored) -> dict[str, float]:
    """How alike the two models are, token by token, along the responses of b."""
    shared = ~np.isnan(scored.difference)
    tokens = grid.values("tokens", pair.b)[shared]
    agreeing = grid.values(f"agree_under.{pair.a}", pair.b)[shared] * tokens
    parted = np.fmin(
        grid.values(f"parted_from.{pair.a}", pair.b), grid.values(f"parted_from.{pair.b}", pair.a)
    )[shared]
    parted_known = grid.has(f"parted_from.{pair.a}") or grid.has(f"parted_from.{pair.b}")
    length = tokens.mean() or np.nan
    return {
        "kl_per_token": cross.divergence(scored.log_ratio_a[shared], scored.log_ratio_b[shared]) / length,
        "top_token_agreement": agreeing.mean() / length,
        "identical": np.isnan(parted).mean() if parted_known else np.nan,
        "first_divergence": np.nan if np.isnan(parted).all() else np.nanmedian(parted),
    }


def _under(grid: Grid, author: str, scorer: str) -> np.ndarray:
    return grid.values(f"logprob_under.{scorer}", author)


def _centres(grid: Grid, pair: Pair) -> np.ndarray:
    place = np.argsort(grid.order)[grid.question]
    cells = np.flatnonzero(~np.isnan(pair.difference))
    cells = cells[np.argsort(place[cells], kind="stable")]
    centre = np.full(len(place), np.nan)
    scores = (pair.scores_a[cells] + pair.scores_b[cells]) / 2
    centre[cells] = cross.centres(scores, place[cells], prior=sum(grid.bounds) / 2)
    return centre
