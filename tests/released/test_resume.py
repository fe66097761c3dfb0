"""A real sweep that commit b1ac109 stored must resume with nothing to do."""

import pytest
from pandas.testing import assert_frame_equal

import coupled
from tests.released.stored import SWEEPS

pytestmark = [pytest.mark.usefixtures("offline"), pytest.mark.filterwarnings("ignore::UserWarning")]
SAMPLE = ["model", "dataset", "format", "mode", "seed", "question_id", "response", "tokens", "logprob"]


def costly_parts(study):
    """What took a model or a judge to make. Grades are cheap, and a newer rule may make them again."""
    return {
        path: path.read_bytes()
        for kind in ("samples", "cross", "verdicts")
        for path in (study / kind).iterdir()
    }


@pytest.mark.parametrize("name", SWEEPS)
def test_the_same_command_generates_nothing(name, launch, released):
    study = released / "study"
    parts, rows = costly_parts(study), coupled.load(study, text=True)

    outcome = launch(*SWEEPS[name], "wandb.mode=disabled")

    assert outcome.status == 0, outcome.err
    assert "generate: nothing left to do" in outcome.err
    assert ("cross-score: nothing left to do" in outcome.err) == ("cross_score=true" in SWEEPS[name])
    assert "smollm/135m+rtn8" in outcome.out or name == "chat"  # the comparison, where there are scores
    assert costly_parts(study) == parts
    after = coupled.load(study, text=True)
    kept = [
        *SAMPLE,
        *(column for column in rows if column.startswith(("logprob_under.", "verdict_against."))),
    ]
    assert_frame_equal(after[kept], rows[kept])
    assert after["score"].notna().equals(rows["score"].notna())
