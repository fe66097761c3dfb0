import json
from itertools import product

import pandas as pd
import pytest

from benchmarks.simulated.dove import GREEK_LOSS, write_lite
from benchmarks.simulated.prompts import RARE_WORSE, format_study, sample_formats
from coupled.cli.analyze.main import run


def printed(capsys, *arguments):
    assert run([*map(str, arguments)]) == 0
    return capsys.readouterr().out


def test_dove_files_give_the_planted_axis_and_its_size(tmp_path, capsys):
    write_lite(tmp_path, {"a/tiny-1B": 0.4, "a/big-8B": 0.7}, ["art", "law"], questions=30, formats=294)
    (found,) = json.loads(printed(capsys, "robustness", tmp_path, "--json"))
    assert [found] == json.loads(printed(capsys, "robustness", *sorted(tmp_path.iterdir()), "--json"))
    assert [row["axis"] for row in found["axes"] if row["named"]] == ["enumerator"] * 2
    values = {row["value"]: row["score"] for row in found["values"] if row["model"] == "a/big-8B"}
    assert values["capitals"] - values["greek"] == pytest.approx(GREEK_LOSS, abs=0.03)
    assert {row["by"] for row in found["groups"]} == {"all", "difficulty", "length", "subject"}


def test_a_table_gives_five_answers_on_the_terminal_and_on_the_page(tmp_path, capsys, open_page):
    models = {"<b>a</b>": (0.5, 0.15), "_b": (0.5, 0.0)}
    format_study(0, sample_formats(12), 300, models, RARE_WORSE)[0].to_csv(
        table := tmp_path / "rows.csv", index=False
    )
    text = printed(capsys, "robustness", table, "--to", tmp_path / "page.html")
    assert text.count("? ==\n") == 5 and "Vary enumerator." in text
    page = open_page(tmp_path / "page.html")
    assert "These swap places beyond noise: <b>a</b> with _b." in page.inner_text("body")
    assert page.locator("img").count() == 5 and page.locator("b").count() == 0


def test_datadecides_table_gives_decision_accuracy(tmp_path, capsys):
    rows = [
        {"params": size, "data": f"recipe {n}", "task": "piqa", "seed": seed, "step": step}
        | {"metrics": repr({"primary_metric": 0.5 + (n if size == "1B" else n ^ 1) / 100})}
        for size, n, seed, step in product(["4M", "1B"], range(4), ["default", "aux"], [1, 2])
    ]
    shards = [tmp_path / f"train-{number}.parquet" for number in range(2)]
    for number, shard in enumerate(shards):
        pd.DataFrame(rows[number::2]).to_parquet(shard)
    assert "67% of the time at 4M" in printed(capsys, "robustness", *shards, "--to", tmp_path / "page.html")
    assert "decision-accuracy" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("name", "message"),
    [("dove/example-record.json", "Read 1 row(s)"), ("datadecide", "needs two recipes")],
)
def test_too_little_is_explained(real_data, capsys, name, message):
    assert run(["robustness", str(real_data(name))]) == 2
    assert message in capsys.readouterr().err
