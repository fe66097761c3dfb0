import numpy as np
import pytest

import coupled
from coupled.engines.native.engine import NativeEngine
from coupled.store.folder import Store
from coupled.sweep.cross_scoring import first_difference
from tests.fixtures.checkpoints import byte_tokenizer

PAIR = "quantization=none,rtn6", "cross_score=true"


@pytest.mark.parametrize(
    ("ours", "theirs", "place"),
    [([1, 2], [1, 2], None), ([1, 2], [1, 3], 1), ([4], [5, 1], 0), ([1], [1, 2], 1)],
)
def test_first_difference(ours, theirs, place):
    assert first_difference(ours, theirs) == place


def test_each_scores_the_others_responses_and_a_sample_of_its_own(sweep, study, loads):
    sweep(*PAIR, "seed=0..7", "mode=coupled,greedy")
    assert sorted(loads) == ["tiny", "tiny", "tiny+rtn6", "tiny+rtn6"]
    rows = coupled.load(study, where={"mode": "coupled"})
    for model, other in (("tiny", "tiny+rtn6"), ("tiny+rtn6", "tiny")):
        own = rows[rows["model"] == model]
        checked = own[own[f"logprob_under.{model}"].notna()]
        assert len(own) == 48 and len(checked) == 32
        assert np.allclose(checked[f"logprob_under.{model}"], checked["logprob"], atol=1e-3)
        assert np.isfinite(own[f"logprob_under.{other}"]).all()
        assert not np.allclose(own[f"logprob_under.{other}"], own["logprob"], atol=1e-2)
        identical = own[f"parted_from.{other}"].isna()
        assert 0 < identical.sum() < 48 and (own.loc[identical, f"seconds_under.{other}"] == 0).all()
    assert set(coupled.compare(rows)["estimator"]) == {"paired", "cross"}


def test_scoring_resumes_after_a_failure(sweep, study, monkeypatch, loads):
    score = NativeEngine.score

    def give_up(engine, requests):
        for count, result in enumerate(score(engine, requests)):
            if count == 3:
                raise RuntimeError("the device fell off")
            yield result

    with monkeypatch.context() as patch:
        patch.setattr(NativeEngine, "score", give_up)
        assert "tiny, scoring: RuntimeError: the device fell off" in sweep(*PAIR, status=1).err
    assert sum(each.seconds > 0 for each in Store(study).cross().values()) == 6
    sweep(*PAIR)
    assert Store(study).read("cross", ["sample"]).num_rows == len(Store(study).cross()) == 24
    loads.clear()
    sweep(*PAIR)
    assert loads == []


def test_another_tokenizer_stays_with_the_paired_estimate(
    sweep, study, tiny_llama, make_checkpoint, tmp_path
):
    other = make_checkpoint(tmp_path / "other", tokenizer=byte_tokenizer(300))
    outcome = sweep(
        "model.name=null", f"model.path={tiny_llama},{other}", "cross_score=true", "baseline=other"
    )
    assert "different tokenizers" in outcome.err and "Difference" in outcome.out
    assert not Store(study).cross()
