import random
import re
from dataclasses import replace

import pytest

import coupled
from coupled.graders.protocol import Grade
from coupled.records.errors import UserError, collect_notes
from coupled.records.runs import CrossScore, Run
from coupled.store.folder import Store
from tests.fixtures.studies import GRADER, make_questions, make_sample, write_study


def load(*args, **options):
    with collect_notes() as notes:
        return coupled.load(*args, **options), "\n".join(notes)


@pytest.mark.parametrize("seed", range(5))
def test_the_join_equals_a_plain_replay_of_random_writes(tmp_path, seed):
    rng, store = random.Random(seed), Store(tmp_path)
    runs = [Run(model, dataset, seed=s) for model in "ab" for dataset in ("x", "y") for s in range(2)]
    questions = {dataset: {q.id: q for q in make_questions(4)} for dataset in "xy"}  # the same ids in both
    present, graders, samples, grades = {}, dict.fromkeys("xy", "v1"), {}, {}
    store.add_runs(runs)
    for dataset, own in questions.items():
        store.set_questions(dataset, own.values(), present.setdefault(dataset, set(own)))
        store.set_grader(dataset, {}, "v1")
    for step in range(60):
        run = rng.choice(runs)
        own = questions[run.dataset]
        key, action = rng.choice(sorted(own)), rng.random()
        if action < 0.7:
            sample = samples[run, key] = make_sample(run, own[key], f"text {rng.randrange(2)}")
            store.add_samples([sample])
            for version in rng.sample(["v1", "v2"], rng.choice([1, 2, 2])):
                store.add_grades(version, [sample], [Grade(None, step)], own)
                grades[sample.id, version, own[key].target] = step
        elif action < 0.9:
            own[key] = replace(own[key], target=rng.choice("01"))
            present[run.dataset] = {key, *rng.sample(sorted(own), 3)}
            store.set_questions(run.dataset, [own[key]], present[run.dataset])
        else:
            graders[run.dataset] = rng.choice(["v1", "v2"])
            store.set_grader(run.dataset, {}, graders[run.dataset])
    expected = {
        (
            run.key,
            key,
            s.text,
            grades.get((s.id, graders[run.dataset], questions[run.dataset][key].target), -1),
        )
        for (run, key), s in samples.items()
        if key in present[run.dataset]
    }
    lacking = {(s.run, s.question_id, s.text, -1) for d in "xy" for s in store.ungraded(d, graders[d])}
    assert lacking == {row for row in expected if row[-1] == -1}
    rows = load(tmp_path, text=True)[0].fillna({"score": -1})
    assert sorted(rows[["run", "question_id", "response", "score"]].itertuples(index=False)) == sorted(
        expected
    )


def test_rows_come_by_run_and_then_in_subset_order(tmp_path):
    write_study(tmp_path)
    rows, notes = load(tmp_path)
    assert not notes and len(rows) == 240 and "response" not in rows
    assert rows.equals(rows.sort_values(["mode", "model", "seed", "place"], ignore_index=True))


def test_a_changed_target_drops_its_grades_and_says_so(tmp_path):
    store, questions = write_study(tmp_path), make_questions(20)
    store.set_questions("sums", [replace(questions[0], target="99")], [q.id for q in questions])
    rows, notes = load(tmp_path)
    assert set(rows[rows["score"].isna()]["question_id"]) == {questions[0].id}
    assert rows["unparsed"].isna().sum() == 12 and rows["unparsed"].sum() == 0
    assert "12 samples with no current grade" in notes


def test_old_grades_count_until_the_new_grader_is_set(tmp_path):
    store = write_study(tmp_path)
    before, samples = load(tmp_path)[0], store.samples()
    store.add_grades("new", samples, [Grade("x", 0.5, {"loose": 1})] * len(samples), store.questions("sums"))
    assert load(tmp_path)[0].equals(before)
    store.set_grader("sums", GRADER[0], "new")
    assert load(tmp_path)[0][["score", "extra.loose"]].drop_duplicates().to_numpy().tolist() == [[0.5, 1]]


def test_a_question_that_left_its_dataset_retires_and_can_return(tmp_path):
    store, ids = write_study(tmp_path), [question.id for question in make_questions(20)]
    store.set_questions("sums", [], ids[1:])
    rows, notes = load(tmp_path)
    assert set(rows["question_id"].cat.categories) == set(ids[1:]) and "Left out 1 question " in notes
    store.set_questions("sums", [], ids)
    assert len(load(tmp_path)[0]) == 240


def test_a_model_that_saw_an_older_prompt_is_not_paired(tmp_path):
    store, (question, _) = write_study(tmp_path, questions=2, seeds=1, modes=["coupled"]), make_questions(2)
    big = next(run for run in store.runs().values() if run.model == "big")
    store.add_samples([make_sample(big, question, "anew", prompt="changed")])
    rows, notes = load(tmp_path, text=True)
    assert rows[rows["question_id"] == question.id]["response"].tolist() == ["anew"]
    assert "1 sample of small that answered an older prompt" in notes


@pytest.mark.parametrize(
    ("change", "words", "others"),
    [
        ({"weights": "retrained"}, "weights", 120),
        ({"dtype": "bfloat16"}, "dtypes", 0),
        ({"template_args": {"think": True}}, "chat template settings", 0),
        ({"format_digest": "edited"}, "prompts", 0),
    ],
)
def test_two_versions_under_one_name_need_a_filter_and_the_offered_ones_work(tmp_path, change, words, others):
    write_study(tmp_path, format_digest="first")
    write_study(tmp_path, {"big": 1.0}, seeds=1, **{"format_digest": "first"} | change)
    with pytest.raises(UserError, match=f"2 different {words}") as error:
        coupled.load(tmp_path)
    old, new = (
        {key: values.split(",")} for key, values in re.findall(r"--where (\w+)=(\S+)", str(error.value))
    )
    assert len(load(tmp_path, old)[0]) == 240
    rows = load(tmp_path, new)[0]
    assert len(rows) == 40 + others and rows[rows["model"] == "big"]["score"].all()


def test_cross_scores_of_a_variants_former_weights_are_not_used(tmp_path):
    store = write_study(tmp_path, questions=1, seeds=1, modes=["coupled"])
    big, small = store.runs().values()
    (sample,) = store.samples([big.key])
    store.add_cross([CrossScore(sample.id, small.key, -3.0, 0.5, 2)])
    assert load(tmp_path)[0]["logprob_under.small"].fillna(0).tolist() == [-3, 0]
    write_study(tmp_path, {"small": 0.5}, 1, 1, ["coupled"], weights="retrained")
    assert "logprob_under.small" not in load(tmp_path, {"weights": [big.weights, "retrained"]})[0]


def test_unfinished_runs_and_empty_studies_are_named(tmp_path):
    late = Run("late", "sums", questions=20)
    Store(tmp_path).add_runs([late])
    with pytest.raises(UserError, match="no samples yet"):
        coupled.load(tmp_path)
    write_study(tmp_path)
    assert "1 unfinished run (late)" in load(tmp_path)[1]


def test_a_dataset_with_no_grader_has_no_scores_and_no_warning(tmp_path):
    write_study(tmp_path, respond=lambda *_: ("Hello", Grade(None, None)), grader=({"name": "none"}, "none"))
    rows, notes = load(tmp_path)
    assert rows["score"].isna().all() and rows["unparsed"].isna().all() and not notes
