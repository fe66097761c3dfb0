import math
from collections import Counter

import pytest
from scipy import stats

from coupled.engines.labels import Spellings
from coupled.graders.choice import read_choice
from coupled.records.errors import UserError
from coupled.records.generation import Continuation, LabelRequest, ScoreRequest
from coupled.records.sampling import Sampling
from coupled.sampling.keys import Piece
from coupled.tasks.formats import ENUMERATORS


def score(engine, request, sampling, *responses):
    given = tuple(Continuation(sampling, tuple(ids)) for ids in responses)
    scored = sorted(engine.score([ScoreRequest("q", request.prompt, given)]))
    return [scores for _, _, scores in scored]


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("sampling", [{"temperature": 0.3}, {"top_p": 0.5, "top_k": 9}, {"temperature": 0}])
def test_forcing_gives_the_log_probabilities_of_decoding(engine, requests, fast, sampling):
    model, work = engine(options={"fast": fast}), requests(3, range(6), **sampling)
    model.limits = model.limits._replace(tokens=17)
    made = {(i, j): response for i, j, response in model.generate(work)}
    asked = []
    for i, request in enumerate(work):
        given = (Continuation(request.draws[0].sampling, tuple(made[i, j].token_ids)) for j in range(6))
        asked.append(ScoreRequest("q", request.prompt, tuple(given)))
    scored = {(i, j): scores for i, j, scores in model.score(asked)}
    assert scored.keys() == made.keys()
    for key, response in made.items():
        assert scored[key].logprobs == pytest.approx(response.logprobs, abs=1e-3)
        assert scored[key].top_ids == response.top_ids


def test_responses_that_the_model_cannot_give_have_no_probability(engine, requests):
    model, [request], end = engine(), requests(1), 3
    texts = [9, 9, 9], [9, end], [9, 9], [end, 9, 9], [9, 9, 9, end]
    totals = [sum(scores.logprobs) for scores in score(model, request, Sampling(max_new_tokens=3), *texts)]
    assert list(map(math.isfinite, totals)) == [True, True, False, False, False]
    [cut] = score(model, request, Sampling(top_k=1, max_new_tokens=1), [9])
    assert cut.top_ids != [9] and cut.logprobs == [-math.inf]
    with pytest.raises(UserError, match="another tokenizer"):
        score(model, request, Sampling(), [10_000])


def test_one_token_replies_come_at_the_labels_probabilities(engine, requests):
    model, [request] = engine(), requests(1, range(6000), temperature=3, max_new_tokens=1)
    labels, options = ("A", "B", "C", "D"), ("the red one", "answer", "3", "is")
    asked = LabelRequest("q", request.prompt, request.draws[0].sampling, labels, options)
    [(_, chances)] = model.label_probabilities([asked])
    counts = Counter()
    for text, count in Counter(response.text for _, _, response in model.generate([request])).items():
        counts[read_choice(text, options, labels, cut_off=True)] += count
    for place, chance in enumerate(chances):
        assert stats.binomtest(counts[place], 6000, chance).pvalue > 0.001


@pytest.mark.parametrize("enumerator", ENUMERATORS)
def test_the_tokens_of_an_option_are_those_that_the_grader_reads_as_it(enumerator):
    """Large vocabularies join letters to all kinds of punctuation, and hold many an option whole."""
    labels, options = ENUMERATORS[enumerator][:4], ("Mars", "2", "+", "beta decay")
    words = [*labels, labels[1].swapcase(), "E", "2", "+", "mars", "Alpha", "beta", "decay"]
    forms = "{}", " {}", "({}", ".{}", "'{}", "_{}", "={}", "{}.", "{})", "{}:\n", "{}s", "({})", "{0}{0}"
    texts = sorted({form.format(word) for word in words for form in forms})
    read = {token: read_choice(text, options, labels, cut_off=True) for token, text in enumerate(texts)}
    places = Spellings([Piece("text", text.encode()) for text in texts], "m").of(labels, options)
    assert places == {token: place for token, place in read.items() if place is not None}
    assert [places[texts.index(text)] for text in (*labels, " mars")] == [0, 1, 2, 3, 0]


def test_a_label_of_several_tokens_is_refused_before_the_weights_load(engine, requests):
    model = engine()
    with pytest.raises(UserError, match="'VIII' takes several tokens"):
        model.label_probabilities([LabelRequest("q", requests()[0].prompt, Sampling(), ("I", "VIII"))])
    assert "model" not in vars(model)
