import numpy as np
import pytest

from coupled.stats.seeds import per_question
from coupled.stats.variance import covariances, seed_scores, split_variance

NAN = np.nan


def summary(scores):
    scores = np.array(scores, dtype=float)
    return per_question(scores.ravel(), np.arange(0, scores.size, scores.shape[1]))


def split_of(scores):
    return split_variance(summary(scores))


def test_the_split_of_a_case_worked_by_hand():
    split = split_of([[1, 1], [1, 0], [0, 0], [NAN, NAN]])
    assert split == pytest.approx((1 / 6, 1 / 4 - 1 / 12, 1 / 36, 1 / 12 - 1 / 36, 3))
    assert split.seed_share == pytest.approx(1 / 3)
    assert split.error(2) == pytest.approx(1 / 6)
    assert split.error(2, new_questions=True) == pytest.approx(np.sqrt(1 / 12))


@pytest.mark.parametrize("missing", [0, 0.4])
def test_the_split_is_unbiased_for_the_lemma(missing):
    rng = np.random.default_rng(0)
    n, k, mu, sigma2 = 60, 4, 0.4, 0.04  # the mean and variance of Beta(2, 3)
    studies = (rng.random((1500, n, k)) < rng.beta(2, 3, (1500, n, 1))).astype(float)
    studies[:, :, 1:][rng.random((1500, n, k - 1)) < missing] = NAN
    within, between, from_seeds, from_questions, _ = np.mean([split_of(s) for s in studies], axis=0)
    assert within == pytest.approx(mu - mu**2 - sigma2, rel=0.01)
    assert between == pytest.approx(sigma2, rel=0.05)
    scores = np.nanmean(studies, axis=2).mean(axis=1)
    assert from_seeds + from_questions == pytest.approx(scores.var(), rel=0.1)


@pytest.mark.parametrize("scores", [[[1], [0]], [[1, 0]], [[1, NAN], [NAN, 0]], [[NAN, NAN]]])
def test_one_seed_or_one_question_cannot_be_split(scores):
    split = split_of(scores)
    assert np.isnan([split.within, split.between, split.seed_share]).all()


def test_a_share_stays_within_its_range():
    assert split_of([[1, 0], [0, 1]]).seed_share == 1
    assert np.isnan(split_of([[1, 1], [1, 1]]).seed_share)


def test_covariances_match_their_definition():
    a, b = np.random.default_rng(0).random((2, 5, 4))
    expected = [np.cov(x, y)[0, 1] for x, y in zip(a, b, strict=True)]
    np.testing.assert_allclose(covariances(summary(a), summary(b), summary(a - b)), expected)


def test_a_half_finished_seed_gives_no_score():
    assert seed_scores(np.array([[1, 1, 1], [0, 1, NAN], [NAN, NAN, NAN]])).tolist() == [0.5, 1]
    assert seed_scores(np.array([[NAN]])).size == 0
