import numpy as np
import pytest
import torch
from scipy import stats
from transformers import TopKLogitsWarper, TopPLogitsWarper

from coupled.records.errors import UserError
from coupled.sampling import cpu, plain
from coupled.sampling.keys import Piece, token_keys
from coupled.sampling.sampler import Sampler, agrees_with_plain


def keys_of(count):
    return torch.from_numpy(token_keys([Piece("text", b"%d" % index) for index in range(count)], end=None))


def logits_of(probabilities):
    return torch.tensor(np.log([probabilities]), dtype=torch.float32)


def tokens(kernel, logits, picks, keys=None):
    return kernel(logits, keys_of(logits.shape[1]) if keys is None else keys, picks)[:, 0].long().numpy()


@pytest.mark.parametrize(
    ("temperature", "top_p", "top_k"), [(1, 1, 0), (0.7, 1, 0), (1.3, 0.8, 0), (1, 1, 5), (0.7, 0.9, 7)]
)
def test_samples_follow_the_distribution_that_transformers_defines(kernel, picks, temperature, top_p, top_k):
    logits = torch.randn(1, 20, generator=torch.Generator().manual_seed(0))
    warped = TopKLogitsWarper(top_k or 20)(None, logits.double() / temperature)
    expected = TopPLogitsWarper(top_p)(None, warped).softmax(1)[0].numpy()
    drawn, logprobs, _ = kernel(logits, keys_of(20), picks(60_000, temperature, top_p, top_k)).numpy().T
    counts, kept = np.bincount(drawn.astype(int), minlength=20), expected > 0
    assert counts[~kept].sum() == 0
    assert stats.chisquare(counts[kept], 60_000 * expected[kept]).pvalue > 0.001
    assert np.exp(logprobs) == pytest.approx(expected[drawn.astype(int)], rel=1e-5)


def test_rare_tokens_come_at_their_rate(kernel, picks):
    probabilities = np.array([1 - 1e-1 - 1e-2 - 1e-3 - 1e-4 - 2e-5, 1e-1, 1e-2, 1e-3, 1e-4, 2e-5])
    counts = np.bincount(tokens(kernel, logits_of(probabilities), picks(1_000_000)), minlength=6)
    assert stats.chisquare(counts, 1e6 * probabilities).pvalue > 0.001


def test_the_tail_beyond_float32_noise_is_reached(picks):
    """Float32 noise ends at 16.6, so it gives next to none of these 21 hits."""
    logits = torch.full((1, 50_001), -18.8)
    logits[0, 0] = 0
    hits = (tokens(cpu.pick, logits, picks(60_000)) > 0).sum()
    low, high = stats.poisson.interval(0.999, 60_000 * 50_000 * np.exp(-18.8))
    assert 5 < low <= hits <= high


def test_a_token_changes_only_to_one_that_gained_on_it(kernel, picks):
    """Counterfactual stability (Oberst and Sontag, 2019)."""
    p, q = np.random.default_rng(0).dirichlet(np.ones(12), 2)
    before, after = (tokens(kernel, logits_of(side), picks(20_000)) for side in (p, q))
    gain, changed = q / p, before != after
    assert changed.any()
    assert (gain[after[changed]] > gain[before[changed]]).all()


@pytest.mark.parametrize("shuffle", [False, True])
def test_two_distributions_agree_at_the_known_rate(kernel, picks, shuffle):
    random = np.random.default_rng(1)
    p, q = random.dirichlet(np.full(15, 2), 2)
    order = random.permutation(15) if shuffle else np.arange(15)
    other_keys = torch.from_numpy(token_keys([Piece("text", b"%d" % index) for index in order], end=None))
    first = tokens(kernel, logits_of(p), picks(60_000))
    second = order[tokens(kernel, logits_of(q[order]), picks(60_000), other_keys)]
    rate = sum(1 / np.maximum(p / p[i], q / q[i]).sum() for i in range(15))
    assert stats.binomtest(int((first == second).sum()), 60_000, rate).pvalue > 0.001
    apart = tokens(kernel, logits_of(q), picks(60_000, response=2))
    assert stats.binomtest(int((first == apart).sum()), 60_000, p @ q).pvalue > 0.001


@pytest.mark.parametrize("spread", [0, 0.01, 3, 200])
@pytest.mark.parametrize("width", [1, 257, 9000])
def test_the_fused_kernel_equals_the_plain_one(picks, spread, width):
    logits = (spread * torch.randn(1, width, generator=torch.Generator().manual_seed(1))).bfloat16().float()
    logits[0, 5::7] = -torch.inf
    settings = [(0, 1, 0), (1e-40, 1, 0), (0.7, 1, 0), (5, 0.9, 0), (1, 1e-9, 0), (1, 0.51, 50), (1, 1, 8990)]
    for setting in settings:
        for forced in (-1, min(5, width - 1), width - 1):
            batch, keys = picks(12, *setting, forced=forced), keys_of(width)
            fused, twin = cpu.pick(logits, keys, batch), plain.pick(logits, keys, batch)
            torch.testing.assert_close(fused, twin, rtol=1e-9, atol=1e-5)


def test_the_start_up_check_can_fail():
    assert agrees_with_plain(cpu.pick, torch.device("cpu"))
    assert not agrees_with_plain(
        lambda rows, keys, picks: cpu.pick(rows, keys + 1, picks), torch.device("cpu")
    )


@pytest.mark.parametrize("temperature", [0, 0.7])
@pytest.mark.parametrize("row", [[0, np.nan, 1], [0, np.inf, 1], [-np.inf] * 3])
def test_logits_with_no_distribution_are_refused(kernel, picks, row, temperature):
    with pytest.raises(UserError, match="NaN.*engine.dtype"):
        Sampler(keys_of(3).numpy(), [], kernel)(torch.tensor([row]), picks(2, temperature))


def test_output_rows_with_no_token_are_never_picked_and_change_nothing(kernel, picks):
    sampler = Sampler(keys_of(4).numpy(), [2], kernel)
    padded = sampler(torch.tensor([[0, 1, 50, 0.5, 50, 50]]), picks(300))
    exact = sampler(torch.tensor([[0, 1, -50, 0.5]]), picks(300))
    assert set(padded.token) == {0, 1, 3}
    assert padded.token.tolist() == exact.token.tolist()
    assert padded.logprob == pytest.approx(exact.logprob)
