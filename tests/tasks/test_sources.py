import pytest

from coupled.errors import UserError
from coupled.tasks.formats import PromptSpec

pytestmark = pytest.mark.filterwarnings("ignore::coupled.errors.Note")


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
