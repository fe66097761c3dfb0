import json

import pytest

from coupled.graders.instructions.grader import verdicts
from coupled.records.errors import UserError
from coupled.tasks.formats import PromptSpec

pytestmark = pytest.mark.filterwarnings("ignore::coupled.records.errors.Note")


def sums(*numbers):
    return [{"question": f"What is {n}?", "answer": n} for n in numbers]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A dataset laid out as on the hub, in a folder that the real client loads with no network."""
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    folder = tmp_path / "hub"
    for split in ("test", "train"):
        rows = datasets.Dataset.from_dict(
            {"question": [f"{split} 1", f"{split} 2"], "choices": [["x", "y", "z"]] * 2, "answer": [1, 2]}
        ).cast_column("answer", datasets.ClassLabel(names=["A", "B", "C"]))
        rows.to_parquet(folder / "data" / f"{split}-00000-of-00001.parquet")
    return str(folder)


def test_a_hub_dataset_gives_questions_and_examples(load, hub):
    task = load("file", hub=hub)
    assert {q.text: q.target for q in task.questions} == {"test 1": "B", "test 2": "C"}
    messages = task.render(task.questions[0], *task.formats(PromptSpec(shots=1))).messages
    assert messages[0][1].startswith("train 1") and messages[1] == ("assistant", "B")


def test_class_numbers_without_options_become_their_names(load, hub):
    task = load("file", hub=hub, split="test+train[:1]", columns={"options": []})
    assert task.grader == {"name": "text"}
    assert sorted((q.text, q.target) for q in task.questions) == [
        ("test 1", "B"),
        ("test 2", "C"),
        ("train 1", "B"),
    ]


def test_a_wrong_split_gets_a_short_message(load, hub):
    with pytest.raises(UserError, match="Cannot load the dataset .*split valid.*dataset.split"):
        load("file", hub=hub, split="valid")


def test_a_folder_gives_all_the_shards_of_a_split(load, write):
    write(sums(1), "test-00000-of-00002.jsonl")
    write(sums(2), "test-00001-of-00002.jsonl")
    folder = write(sums(3), "train.jsonl").parent
    assert sorted(q.target for q in load("gsm8k", folder).questions) == ["1", "2"]


def test_two_files_for_one_split_are_refused(load, write):
    write("question,answer\nQ,1\n", "test.csv")
    with pytest.raises(UserError, match="could be the split 'test'"):
        load("gsm8k", write(sums(1), "test.jsonl").parent)


def test_a_file_named_after_a_split_takes_its_folders_name(load, write, tmp_path):
    assert load("file", write(sums(1), "test.jsonl")).name == f"{tmp_path.name}-test"


def test_missing_sources_and_examples_say_what_to_set(load, write):
    with pytest.raises(UserError, match="dataset.path=FILE"):
        load("file")
    with pytest.raises(UserError, match="use dataset.hub=owner/name"):
        load("file", "owner/name")
    with pytest.raises(UserError, match="dataset.shots_path"):
        load("file", write(sums(1))).formats(PromptSpec(shots=1))


@pytest.fixture
def hub_jsonl(hub, tmp_path):
    """A repository of one JSONL file, whose card names it as IFEval's does."""

    def make(rows):
        folder = tmp_path / "repository"
        folder.mkdir()
        (folder / "ifeval_input_data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        files = "  data_files:\n  - split: train\n    path: ifeval_input_data.jsonl\n"
        (folder / "README.md").write_text(f"---\nconfigs:\n- config_name: default\n{files}---\n")
        return str(folder)

    return make


def test_uneven_objects_on_the_hub_read_as_they_do_in_a_file(load, write, hub_jsonl):
    rows = [
        {"prompt": "One", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]},
        {"prompt": "Two", "instruction_id_list": ["startend:end_checker"], "kwargs": [{"end_phrase": "a/é"}]},
    ]
    assert load("ifeval", hub=hub_jsonl(rows)).questions == load("ifeval", write(rows)).questions


def test_mixed_types_on_the_hub_read_as_they_do_in_a_file(load, write, hub_jsonl):
    rows = [
        {"question": f"Q{number}", "answer": answer, "more": {"deep": [{f"key{number}": 0.3}], "any": any_}}
        for number, (answer, any_) in enumerate([("Paris", 1), (0.3, "x"), ("007", [2]), (7, None)])
    ]
    options = {"split": "train", "grader": {"_target_": "mine.grade"}}
    read, expected = load("file", hub=hub_jsonl(rows), **options), load("file", write(rows), **options)
    assert read.questions == expected.questions
    assert [question.target for question in read.source.values()] == ["Paris", "0.3", "007", "7"]


def test_ifeval_without_padding_gives_the_same_questions_and_grades(load, hub_jsonl, real_data):
    def read(name):
        return [json.loads(line) for line in real_data(f"ifeval/{name}.jsonl").read_bytes().splitlines()]

    rows = read("input")
    for row in rows:
        row["kwargs"] = [{k: v for k, v in given.items() if v is not None} for given in row["kwargs"]]
    task, padded = load("ifeval", hub=hub_jsonl(rows)), load("ifeval", real_data("ifeval/input.jsonl"))
    assert len(task.questions) == 541 and task.questions == padded.questions
    replies = {row["prompt"].strip(): row["response"] for row in read("gpt4-responses")}
    for ours, theirs in zip(task.questions[:100], padded.questions[:100], strict=True):
        reply = replies.get(ours.text, "")
        assert verdicts(ours, reply) == verdicts(theirs, reply)
