"""A new grader is one file. The toy is the example of docs/graders.md, so the page is tested too."""

import json
import re
import subprocess
import sys

import pandas as pd
import pytest

from coupled import graders
from coupled.analysis.meanings import graded_as_free_text
from coupled.cli.analyze.main import run
from coupled.graders.protocol import Grade
from coupled.graders.registry import kind_of, kinds, make_grader
from coupled.records.errors import UserError
from coupled.sources.load import load
from coupled.store.grading import grade_study
from coupled.tasks.formats import PromptSpec
from coupled.tasks.spec import DatasetSpec
from coupled.tasks.task import load_task
from tests.fixtures.paths import ROOT
from tests.fixtures.studies import write_study

EXAMPLE = re.search(r"(?s)# coupled/graders/anagram.py\n(.*?)```", (ROOT / "docs/graders.md").read_text())[1]
WORDS = "question,answer,banned\nShuffle listen.,listen,silent\nShuffle stone.,stone,notes\n"


@pytest.fixture
def drop(tmp_path, monkeypatch):
    """Puts a file among the graders, by way of a second folder of their package."""
    folder = tmp_path / "graders"
    folder.mkdir()
    monkeypatch.setattr(graders, "__path__", [*graders.__path__, str(folder)])
    kinds.cache_clear()
    yield (folder / "anagram.py").write_text
    kinds.cache_clear()
    sys.modules.pop("coupled.graders.anagram", None)


def task_of(folder, text):
    (folder / "words.csv").write_text(text)
    return load_task(DatasetSpec(path=str(folder / "words.csv"), grader="anagram"))


def test_one_file_is_enough_to_load_ask_and_grade_a_dataset(drop, tmp_path):
    drop(EXAMPLE)
    task = task_of(tmp_path, WORDS)
    [fmt] = task.formats(PromptSpec())
    assert task.render(task.questions[0], fmt).messages[-1][1].endswith("Give the answer and nothing else.")
    said = {"listen": "<think>tinsel?</think> Silent", "stone": "It is stole"}
    store = write_study(
        tmp_path / "study", {"m": 1}, task.questions, 1, ["coupled"], "words",
        lambda run, question: (said[question.target], Grade(None, 0)),
    )  # fmt: skip
    grade_study(store, {"words": task.grader})
    rows = load([str(store.folder)])
    assert dict(zip(rows["answer"], rows["score"], strict=True)) == {"eilnst": 1, "elost": 0}
    assert kind_of(rows["grader"].iloc[0]).name == "anagram" and not graded_as_free_text(rows)
    with pytest.raises(UserError, match="anagram grader needs the target"):
        task_of(tmp_path, "question\nShuffle listen.\n")


def test_one_file_is_enough_to_grade_a_file_of_replies(drop, tmp_path, capsys):
    drop(EXAMPLE)
    (tmp_path / "replies.csv").write_text("grader,response,target\nanagram,Silent,listen\n")
    for settings, score in (([], 1), (["--set", "ignore_case=false"], 0)):
        assert run(["grade", str(tmp_path / "replies.csv"), "--json", *settings]) == 0
        assert json.loads(capsys.readouterr().out)[0]["score"] == score


def test_the_descriptor_decides_the_meta_and_how_answers_are_analysed(drop, tmp_path):
    drop(EXAMPLE.replace('answers="canonical"', 'answers="free text", columns=("banned",)'))
    assert [q.meta for q in task_of(tmp_path, WORDS).source.values()] == [
        {"banned": "silent"},
        {"banned": "notes"},
    ]
    assert graded_as_free_text(pd.DataFrame({"grader": [make_grader({"name": "anagram"}).version]}))
    with pytest.raises(UserError, match="needs a column 'banned'"):
        task_of(tmp_path, "question,answer\nShuffle listen.,listen\n")


@pytest.mark.parametrize("field", ["name", "version", "make", "roles", "templates", "answers"])
def test_a_forgotten_field_is_an_error(drop, field):
    drop(re.sub(rf"\n    {field}=.*", "", EXAMPLE))
    with pytest.raises(TypeError, match=field):
        kinds()


@pytest.mark.parametrize("name", ["text", "ana-gram"])
def test_a_name_that_a_stored_version_could_not_tell_is_an_error(drop, name):
    drop(EXAMPLE.replace('name="anagram"', f"name={name!r}"))
    with pytest.raises(ValueError, match=name):
        kinds()


def test_finding_the_graders_imports_nothing_heavy():
    script = (
        "import sys; from coupled.graders.registry import kinds; kinds(); "
        "assert not {'numpy', 'pandas', 'sympy', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
