import pandas as pd
import pytest

from coupled.analysis.judge import battle_files
from coupled.analysis.judge.battle_files import read_battles
from coupled.records.errors import UserError, collect_notes

pytestmark = pytest.mark.filterwarnings("ignore::coupled.records.errors.Note")

CLEAN = "question_id,model_a,model_b,winner\n007,None,é,model_a\n7,é,None,tie\n8,None,é,model_b\n9,é,None,\n"
BATTLES = [
    ["007", "None", "é", "win"],
    ["7", "é", "None", "tie"],
    ["8", "None", "é", "loss"],
    ["9", "é", "None", "no_verdict"],
]


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8", **options):
        (tmp_path / "votes.csv").write_bytes(text.encode(encoding))
        return read_battles(str(tmp_path / "votes.csv"), **options)

    return read_text


@pytest.mark.parametrize("peek", [80, 2**20], ids=["large", "small"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN, "cp1252"),
        (CLEAN.replace(",", ";").replace("\n", "\r\n"), "utf-16"),
        ("Votes\n\n" + CLEAN.replace("\n7", "\n,,,\n7"), "utf-8"),
        (CLEAN.replace("model_a", "Model A").replace("model_b", "MODEL-B").replace(",", ", "), "utf-8"),
        (
            CLEAN.replace("model_a", "left").replace("model_b", "right").replace("tie", "tie (bothbad)"),
            "utf-8",
        ),
        (CLEAN.replace("é,model_a", "é,None").replace("é,model_b", "é,é"), "utf-8"),
        (CLEAN.replace("winner", "gpt-4"), "utf-8"),
    ],
)
def test_ordinary_forms_read_alike(read, monkeypatch, peek, text, encoding):
    monkeypatch.setattr(battle_files, "PEEK", peek)
    assert read(text, encoding)[["question_id", "first", "second", "outcome"]].to_numpy().tolist() == BATTLES


def test_parquet_and_one_column_for_each_winner(tmp_path):
    marks = {
        "winner_model_a": [1, 0, 0],
        "winner_model_b": [0.0, 1.0, 0.0],
        "winner_tie": [False, False, True],
    }
    pd.DataFrame({"model_a": "x", "model_b": "y", **marks}).to_parquet(tmp_path / "votes.parquet")
    assert read_battles(str(tmp_path / "votes.parquet"))["share"].tolist() == [1, 0, 0.5]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("model_a,model_b,winner\nx,y,model_a\nx,y,z\n", "battle 2: cannot tell who won from 'z'"),
        ("model_a,model_b,winner\nx,y,1\n", "cannot tell who won from '1'"),
        ("model_a,model_b,winner\na,b,a\nb,a,a\n", "battle 2: the winner 'a' could be a place or a model"),
        ("model_a,model_b,winner\nx,,tie\n", "'model_b' is empty"),
        ("model_a,model_b,n,human,gpt\nx,y,1,tie,model_a\n", "--verdict: human, gpt"),
        ("model_a,model_b,choice,shown\nx,y,y,left\n", "--verdict: choice, shown"),
        ("model_a,model_b,left,right,winner\nx,y,x,y,left\nx,y,y,x,left\n", "in another order in left and"),
        ("model_a,model_b,winner\nx,x,tie\n", "the same model in every row"),
        ("model_a,model_b,winner\n", "no battles"),
        ("model_a,winner\nx,tie\n", "not both models"),
        ("model_a,model_b,winner\nx,y,tie,4\n", "4 cells"),
    ],
)
def test_what_cannot_be_read_is_named(read, text, words):
    with pytest.raises(UserError, match=words):
        read(text)


@pytest.mark.parametrize(
    ("text", "where", "words"),
    [
        ("left,right,choice\nx,y,y\n", None, "read from 'choice'"),
        ("left,right,winner,count\nx,y,y,40\n", None, "If 'count' counts battles"),
        ("left,right,winner,judge\nx,y,y,gpt\nx,y,x,claude\n", None, "2 judges were pooled"),
        ("left,right,winner\nx,y,y\n", {"model": ["x", "y", "zz"]}, "no battle between zz and"),
    ],
)
def test_what_may_not_be_meant_is_noted(read, text, where, words):
    with collect_notes() as notes:
        assert read(text, where=where)["share"][0] == 0
    assert any(words in text for text in notes)


def test_names_that_only_look_alike_are_one_model(read):
    battles = read("left,right,winner\nµ 1,b,µ\xa01\nµ\xa01,b,b\nb,µ 1,tie\n")
    assert set(battles["first"]) == {"µ 1", "b"}
    assert battles["share"].tolist() == [1, 0, 0.5]


def test_other_tables_are_left_to_their_reader(read):
    assert read("model,question_id,score,left,right\nx,1,1,a,b\n") is None


def test_filters_and_battles_of_a_model_with_itself(read):
    text = "left,right,winner,lang\nx,y,left,en\nx,z,left,en\nx,x,left,en\ny,x,left,de\n"
    battles = read(text, where={"model": ["x", "y"], "lang": ["en"]})
    assert battles[["first", "second"]].to_numpy().tolist() == [["x", "y"]]


def test_fastchats_two_games_are_half_a_battle_each(real_data):
    path = real_data("judge/mt-bench-gpt4-pair.jsonl")
    games = pd.read_json(path, lines=True)[["g1_winner", "g2_winner"]]
    whole = games[(games != "error").all(axis=1)]
    battles = read_battles(str(path)).dropna(subset="share")
    assert battles["weight"].sum() == len(whole)
    wins = battles["share"] == (battles["first"] == battles["first"].iloc[0])
    assert wins.sum() == (whole == "model_1").sum().sum()
