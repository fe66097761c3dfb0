import subprocess
import sys

from coupled.cli.analyze import main as cli
from tests.fixtures.judge_server import by_rank, completion, open_ended, serve
from tests.fixtures.paths import ROOT

HOSTILE = "<img src=x onerror=alert(1)></script>"


def test_a_judged_study_shows_both_modes_and_the_judges_reasons(tmp_path, open_page, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    study, file = str(tmp_path / "study"), str(tmp_path / "report.html")
    open_ended(
        study, lambda run, question: by_rank(run, question) + HOSTILE, modes=("coupled", "independent")
    )
    with serve() as server:
        server.script = lambda prompt, number: completion(HOSTILE) if number == 1 else None
        assert cli.run(["judge", study, "--base-url", server.url]) == 0
    assert cli.run(["report", study, "--to", file]) == 0

    page = open_page(file)
    text = page.inner_text("body")
    assert "big leads in coupled mode, winning 100.0% on average" in text
    assert "different quantities" in text
    assert "Missing verdicts: 1 with no verdict." in text
    assert page.locator("th", has_text="independent rank").count() == 1
    for words in ("verdict missing", "mid wins"):
        page.select_option("select[name=result]", words)
        entry = page.locator(".entry").first
        entry.locator("summary").click()
        entry.get_by_text("as A and").first.wait_for()
        assert HOSTILE in entry.inner_text()
    assert "With mid as A and small as B: mid wins" in entry.inner_text()
    assert "They have" in entry.inner_text()


def test_a_table_of_battles_has_a_report_too(tmp_path):
    (tmp_path / "votes.csv").write_text("model_a,model_b,mine\n" + "x,y,model_a\ny,x,model_a\n" * 9)
    assert (
        cli.run(["report", str(tmp_path / "votes.csv"), "--verdict", "mine", "--to", f"{tmp_path}/r.html"])
        == 0
    )
    assert "The judge mostly picks a place" in (tmp_path / "r.html").read_text()


def test_a_ranking_on_the_terminal_draws_no_figure(tmp_path):
    (tmp_path / "votes.csv").write_text("model_a,model_b,winner\n" + "x,y,model_a\ny,x,tie\n" * 9)
    command = [sys.executable, "-X", "importtime", "analyze.py", "rank", tmp_path / "votes.csv"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "x leads" in done.stdout
    assert " pandas\n" in done.stderr and " matplotlib\n" not in done.stderr


def test_modes_stand_side_by_side_where_one_has_fewer_models(tmp_path, capsys):
    votes = "x,y,x,coupled\ny,z,y,coupled\nx,z,tie,coupled\nx,y,y,independent\n"
    (tmp_path / "votes.csv").write_text("model_a,model_b,winner,mode\n" + votes)
    assert cli.run(["rank", str(tmp_path / "votes.csv")]) == 0
    rows = [line.replace("–", "-").split() for line in capsys.readouterr().out.splitlines()]
    assert [row[0] for row in rows if row[4:] == ["-"] * 4] == ["z"]
