"""Every later version must open the committed study of format 1. Never write that study again."""

import json
import shutil

import pytest

import coupled
from coupled.records.errors import UserError
from coupled.store.folder import Store
from tests.fixtures.paths import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::coupled.records.errors.Note")


@pytest.fixture
def study(tmp_path):
    return shutil.copytree(FIXTURES / "study-v1", tmp_path / "study")


def test_format_1_loads(study):
    rows = coupled.load(study, text=True)
    means = rows.groupby(["mode", "model"])["score"].mean().to_dict()
    assert means == {("coupled", "toy"): 1.0, ("coupled", "toy+rtn4"): 0.5, ("exact", "toy"): 0.375}
    cut = rows[rows["finish_reason"] == "length"].iloc[0]
    assert (cut["question"], cut["options"]) == ("When does the ferry leave?", ("At dawn", "At noon", "=1+1"))
    assert (cut["response"], cut["unparsed"], cut["prompt.order"]) == ("Hmm, it is hard to s", 1, "reversed")
    assert (cut["logprob"], cut["logprob_under.toy"], cut["verdict_against.toy"]) == (-5, -5.5, "loss")
    exact = rows[rows["mode"] == "exact"].iloc[0]
    assert (exact["probabilities"], exact["extra.no_option"]) == ((0.5, 0.25, 0.125), 0.125)
    assert coupled.compare(rows[rows["mode"] == "coupled"])["diff"].abs()[0] == 0.5


def test_format_1_resumes(study):
    """Keys, ids and bases are computed anew, so a change in any would make a resume redo everything."""
    store = Store(study)
    assert store.resolved("dtype") == "float32"
    assert {key: run.key for key, run in store.runs().items()} == {key: key for key in store.runs()}
    assert {sample.id for sample in store.samples()} == set(
        store.read("samples", ["sample"])["sample"].to_pylist()
    )
    questions = store.questions("riddles")
    store.set_questions("riddles", questions.values(), questions)
    assert len(list((study / "questions").iterdir())) == 2
    assert store.ungraded("riddles", "choice-fixture") == []


def test_a_newer_format_is_refused(study):
    (study / "study.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(UserError, match="has format 3.*Upgrade"):
        coupled.load(study)


def test_an_unreadable_version_is_not_guessed(study):
    (study / "study.json").write_text("{")
    with pytest.raises(UserError, match="format is unknown"):
        Store(study)
