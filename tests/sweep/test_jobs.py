from dataclasses import replace

import pytest

from coupled.records.generation import EngineOptions, Prompt, Variant
from coupled.records.question import Question
from coupled.records.runs import Run
from coupled.sweep.jobs import Job, PromptWork, ScoringTask, read_job, to_queue, write_job


def make_job(name, questions, parameters=1):
    run = Run(name, "quiz", parameters=parameters)
    prompt = Prompt((("user", "${x} \u2028"),), "text", ("\n",))
    items = [
        PromptWork(Question(f"q{n}", "?", options=("a", "b")), prompt, "hash", [run.key])
        for n in range(questions)
    ]
    return Job(name, "study", Variant(name, "path"), EngineOptions(), {run.key: run}, {}, items)


def test_a_job_comes_back_from_its_file_unchanged(tmp_path):
    job = make_job("a", 2)
    job.items[0] = replace(job.items[0], forced=[ScoringTask(-(2**62), "key", [1, 2], [1, 3], None)])
    write_job(job, tmp_path / "job")
    assert read_job(tmp_path / "job") == job


def test_the_longest_job_starts_first_and_finished_ones_not_at_all():
    jobs = [make_job("small", 9), make_job("done", 0), make_job("large", 2, parameters=8)]
    assert [job.name for job in to_queue(jobs, None, 1)] == ["large", "small"]


@pytest.mark.parametrize(
    ("shards", "workers", "sizes"), [(None, 3, [3, 2, 2]), (2, 8, [4, 3]), (9, 1, [1] * 7)]
)
def test_shards_divide_the_questions(shards, workers, sizes):
    queue = to_queue([make_job("a", 7), make_job("done", 0)], shards, workers)
    assert [job.size for job in queue] == sizes
    assert sorted(item.question.id for job in queue for item in job.items) == [f"q{n}" for n in range(7)]
