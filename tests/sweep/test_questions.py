"""A change in the source reaches the rows that the sweep which finds it does not ask for."""

import pytest

import coupled
from coupled.records.errors import collect_notes

pytestmark = pytest.mark.filterwarnings("ignore::coupled.records.errors.Note")


def test_a_corrected_target_reaches_the_questions_beyond_the_limit(sweep, study, quiz, loads):
    sweep("mode=exact")
    quiz(count=4, answer="A")
    sweep("mode=exact", "dataset.limit=1")
    quiz(answer="C")  # two of these come back from retirement
    sweep("mode=exact", "dataset.limit=1")
    rows = coupled.load(study, text=True)
    assert len(loads) == 1 and rows["target"].tolist() == ["C"] * 6
    assert rows["score"].tolist() == [chances[2] for chances in rows["probabilities"]]


def test_replies_to_options_ordered_by_the_old_target_are_left_out(sweep, study, quiz, loads):
    both = "mode=exact", "prompt.order=source,correct_first"
    quiz(answer="A")  # so that the two formats share their prompts
    sweep(*both)
    before = coupled.load(study)
    quiz(answer="C")
    sweep("mode=exact", "dataset.limit=2")
    with collect_notes() as notes:
        assert coupled.load(study)["format"].tolist() == ["bare"] * 6
    assert "6 samples of tiny that answered an older prompt" in "".join(notes)
    quiz(answer="A")
    sweep(*both)
    assert len(loads) == 1 and coupled.load(study).equals(before)


def test_a_new_subject_outdates_only_the_prompts_that_show_it(sweep, study, quiz):
    def add_subject(name):
        header, *lines = quiz().read_text().splitlines()
        quiz().write_text("\n".join([f"{header},subject", *(f"{line},{name}" for line in lines)]))

    add_subject("sums")
    sweep("mode=exact", "prompt.template=bare,topic")
    add_subject("arithmetic")
    sweep("mode=exact", "prompt.template=topic", "dataset.limit=2")
    rows = coupled.load(study)
    assert rows.groupby("format").size().to_dict() == {"bare": 6, "topic": 2}
    assert set(rows["subject"]) == {"arithmetic"}


def test_two_sets_of_examples_under_one_format_name_are_not_pooled(sweep, quiz, tmp_path):
    files = [quiz(text=f"{name} {{}}?").rename(tmp_path / f"{name}.csv") for name in ("one", "two")]
    quiz()
    outcome = sweep("mode=exact", "prompt.shots=1", f"dataset.shots_path={files[0]},{files[1]}")
    assert "2 different prompts" in outcome.err and "score" not in outcome.out
