import numpy as np
import pytest

from benchmarks.simulated import sequences
from benchmarks.simulated.scores import Models, as_rows, planned_power
from coupled.analysis.compare.sample_size import plan
from coupled.records.errors import UserError, collect_notes


def pilot(chances, seeds=4, **columns):
    """Independent samples on 200 questions, which take these pairs of P(right) in turn."""
    luck = np.random.default_rng(0).random((200, seeds, 2))
    return as_rows(1.0 * (luck < np.resize(chances, (200, 1, 2)))).assign(**columns)


def plans(rows, **options):
    with collect_notes() as notes:
        return plan(rows, **options), " ".join(notes)


@pytest.mark.parametrize("seeds", [1, 5])
def test_a_plan_to_detect_has_its_power(seeds):
    assert 0.75 <= planned_power(Models((0.3, 0), 0.2, 0.9), seeds, pilots=12, studies=50) <= 0.85


def test_a_plan_to_certify_has_its_power():
    assert 0.75 <= planned_power(Models((0, 0), 0.2, 0.9), 1, pilots=6, studies=100, margin=0.03) <= 0.85


def test_seeds_help_against_luck_but_not_against_differences_between_questions():
    lucky, _ = plans(pilot([0.5, 0.5]), diff=0.05)
    settled, _ = plans(pilot([[0.97, 0.03], [0.03, 0.97]]), diff=0.05)
    assert set(lucky["advice"]) == {"more seeds or questions"} and set(settled["advice"]) == {
        "more questions"
    }
    assert lucky["questions"][1] < lucky["questions"][0] / 3
    assert settled["questions"][1] > settled["questions"][0] * 0.9


def test_seeds_make_up_for_a_small_dataset_where_they_can():
    table, notes = plans(pilot([0.5, 0.5], dataset_size=300), diff=0.05)
    assert table["fits"].tolist() == [False, False, True] and table["seeds"][2] > 4 and not notes
    table, notes = plans(pilot([[0.97, 0.03], [0.03, 0.97]], dataset_size=300), diff=0.05)
    assert set(table["advice"]) == {"dataset too small"} and "has 300 questions, too few" in notes


def test_minutes_count_both_models_and_the_scoring():
    rows = sequences.make_world().rows(np.arange(200)[None], 3, np.random.default_rng(0))
    rows = rows.assign(seconds=3.0, **{"seconds_under.a": 1.5, "seconds_under.b": 1.5})
    table = plans(rows, diff=0.02)[0].query("seeds == 3").set_index("estimator")
    assert (60 * table["minutes"] / table["samples"]).to_dict() == pytest.approx({"paired": 6, "cross": 12})
    assert table["questions"]["cross"] < table["questions"]["paired"]


def test_a_pilot_with_no_differences_does_not_promise_a_tiny_study():
    table, notes = plans(pilot([[1, 1], [0, 0]]))
    assert table["aim"].tolist() == ["detect", "certify"] and (table["questions"] >= 300).all()
    assert table[["minutes", "fits"]].isna().all(axis=None) and "plan is rough" in notes


def test_what_the_pilot_cannot_tell_or_rules_out_is_said():
    assert "cannot tell whether more seeds" in plans(pilot([0.5, 0.5], seeds=1), diff=0.05)[1]
    assert "already puts a more than 0.1 below b" in plans(pilot([0.2, 0.8], seeds=1), margin=0.1)[1]


@pytest.mark.parametrize("options", [{"diff": 0}, {"diff": 2}, {"margin": -0.01}, {"power": 80}])
def test_an_impossible_aim_is_refused(options):
    with pytest.raises(UserError, match="as in 0"):
        plans(pilot([0.5, 0.5]), **options)


def test_one_model_is_no_pilot():
    with pytest.raises(UserError, match="two models"):
        plans(pilot([0.5, 0.5]).query("model == 'a'"))


def test_scores_on_another_scale_are_refused_only_if_a_margin_was_asked_for():
    rows = pilot([0.5, 0.5]).assign(score=lambda rows: 10 * rows["score"])
    assert set(plans(rows)[0]["aim"]) == {"detect"}
    with pytest.raises(UserError, match="from 0 to 1"):
        plans(rows, margin=0.01)
