"""The real wandb client, against the stand-in server."""

import io
import json
import os
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import psutil
import pytest

import coupled
from coupled.graders.protocol import Grade
from coupled.records.errors import UserError
from coupled.records.runs import Run
from coupled.tracking.mirror import WandbOptions, mirror
from coupled.tracking.publish import log_report, remember_options
from tests.fixtures.studies import GRADER, make_questions, make_sample, write_study
from tests.fixtures.wandb_server import API_KEY


@pytest.fixture
def store(tmp_path):
    """Two runs, which go up with a third that says what the study asks for."""
    return write_study(tmp_path / "my study", {"big": 1.0, "small": 0.0}, 25, 1, ["coupled"])


def offline_runs(store):
    return list(store.folder.glob("wandb/offline-run-*"))


def test_each_whole_run_goes_up_once_and_again_when_it_changes(store, wandb_server, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_not_for_logs")
    late, questions = Run("late", "sums", questions=2), make_questions(2)
    store.add_runs([late])

    def add_shard(question, graded=True):
        store.add_samples([sample := make_sample(late, question, "0")])
        store.add_grades(GRADER[1] if graded else "", [sample], [Grade("0", 1.0)], {question.id: question})

    add_shard(questions[0])
    message = mirror(store, WandbOptions(), {"late": "401 for hf_not_for_logs"})
    assert "uploaded 4 run(s) to wandb://team/coupled/my study" in message
    runs = {run.name: run for run in wandb_server.runs.values()}
    assert {name: run.state for name, run in runs.items()} == {
        "big sums coupled seed=0": "finished",
        "small sums coupled seed=0": "finished",
        "study": "finished",
        "late": "failed",
    }
    big = runs["big sums coupled seed=0"]
    assert (big.group, big.config["model"], big.config["temperature"]) == ("my study", "big", 0.7)
    assert not any(isinstance(value, dict | list) for value in big.config.values())
    assert (big.summary["score"], big.summary["rows"], big.config["rows"]) == (1, 25, 25)
    assert len(json.loads(big.files[big.summary["preview"]["path"]])["data"]) == 20
    assert set(pd.read_parquet(io.BytesIO(big.files["rows.parquet"]))["question"]) == {
        q.text for q in make_questions(25)
    }
    assert "hf_not_for_logs" not in repr(wandb_server.runs) and API_KEY not in repr(wandb_server.runs)

    calls = wandb_server.calls.total()
    add_shard(questions[1], graded=False)
    assert mirror(store) == "" and wandb_server.calls.total() == calls

    add_shard(questions[1])
    (sample, *_) = store.samples([big.config["run"]])
    store.add_grades(GRADER[1], [sample], [Grade(None, 0.0, {"loose": 1})], store.questions("sums"))
    assert "uploaded 3 run(s)" in mirror(store)
    again = {run.config.get("model"): run.summary for run in list(wandb_server.runs.values())[4:]}
    assert (again["late"]["rows"], again["big"]["score"]) == (2, 0.96)
    assert not offline_runs(store) and not psutil.Process().children()


def test_with_no_login_runs_wait_offline_and_the_printed_command_uploads_them(
    store, wandb_server, monkeypatch
):
    monkeypatch.delenv("WANDB_API_KEY")
    message = mirror(store, WandbOptions())
    assert "3 run(s) saved offline" in message and not wandb_server.calls

    monkeypatch.setenv("WANDB_API_KEY", API_KEY)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    command = message.partition("run: ")[2]
    subprocess.run(
        command, shell=True, check=True, cwd=store.folder.parent, env=os.environ | {"PATH": path}, timeout=120
    )
    assert mirror(store) == "" and len(wandb_server.runs) == 3
    assert coupled.load("wandb://team/coupled/my study", text=True).equals(
        coupled.load(store.folder, text=True)
    )


@pytest.mark.parametrize(("operation", "fault"), [("Viewer", "hang"), ("upload", 403), ("stream", 503)])
def test_a_server_that_hangs_or_fails_costs_nothing(store, wandb_server, operation, fault):
    wandb_server.fault = lambda name: fault if name == operation else None
    message = mirror(store, WandbOptions(timeout=3))
    left = 2 if operation == "upload" else 3  # the study's own run has no file
    assert "could not upload" in message and f"{left} run(s) saved offline" in message
    assert len(offline_runs(store)) == left and not psutil.Process().children()
    assert not any(
        API_KEY.encode() in path.read_bytes() for path in store.folder.rglob("*") if path.is_file()
    )
    if operation == "upload":
        wandb_server.fault = lambda name: None
        assert "uploaded 2 run(s)" in mirror(store, WandbOptions())
        assert not offline_runs(store)  # or a later sync would double them


def test_it_stays_away_when_disabled_or_never_asked(store, wandb_server, monkeypatch):
    assert mirror(store) == mirror(store, WandbOptions("disabled")) == ""
    monkeypatch.setenv("WANDB_MODE", "disabled")
    assert mirror(store, WandbOptions()) == ""
    assert not wandb_server.calls and not (store.folder / "wandb").exists()


def test_what_a_disabled_sweep_held_back_is_not_sent_by_a_later_command(store, wandb_server):
    remember_options(store.folder, WandbOptions(group="earlier"))
    assert mirror(store, WandbOptions("disabled")) == mirror(store) == ""
    assert not wandb_server.calls and not offline_runs(store)


def test_it_never_raises(store, wandb_server):
    (store.folder / "wandb").touch()
    assert "was not mirrored" in mirror(store, WandbOptions())


@pytest.mark.parametrize("change", [{"mode": "on"}, {"project": "a/b"}, {"timeout": 0}])
def test_bad_options_are_refused(change):
    with pytest.raises(UserError, match=f"wandb.{next(iter(change))}"):
        replace(WandbOptions(), **change)


def test_a_report_is_logged_to_the_sources_group(tmp_path, wandb_server, monkeypatch):
    from PIL import Image

    monkeypatch.chdir(tmp_path)
    (page := tmp_path / "page.html").write_text("<p>Report")
    Image.new("RGB", (2, 2)).save(image := io.BytesIO(), "png")
    table = pd.DataFrame({"model": ["a", "b"], "score": [0.5, float("nan")]})
    log_report(
        ["rows.csv", "wandb://team/project/group"], {"a/table": table}, {"plot": image.getvalue()}, page
    )
    (run,) = wandb_server.runs.values()
    assert (run.project, run.group, run.job_type, run.state) == ("project", "group", "report", "finished")
    assert json.loads(run.files[run.summary["a_table"]["path"]])["data"] == [["a", 0.5], ["b", None]]
    assert (run.files[run.summary["plot"]["path"]], run.files["report.html"]) == (
        image.getvalue(),
        b"<p>Report",
    )
    assert os.listdir() == ["page.html"]
    with pytest.raises(UserError, match="no source is either"):
        log_report(["rows.csv"], {}, {})
