import json
import tarfile
from contextlib import suppress
from itertools import product

import pandas as pd
import pytest

from coupled.records.errors import UserError, collect_notes
from coupled.sources.datadecide import is_datadecide, read_scores
from coupled.sources.load import load


def test_the_real_rows_load_under_each_metric(real_data):
    path = real_data("datadecide/arc_easy-predictions-head.jsonl")
    rows = load(path)[["dataset", "question_id", "answer", "target", "score"]]
    assert rows.to_numpy().tolist() == [["arc_easy", "0", "A", "A", 1], ["arc_easy", "1", "B", "B", 1]]
    raw = load(path, {"metric": "acc_raw"})
    assert raw["score"].tolist() == [0, 1] and raw["answer"].tolist() == ["C", "B"]
    with pytest.raises(UserError, match="takes acc_raw, acc_per_token"):
        load(path, {"metric": "accuracy"})


@pytest.fixture
def predictions(tmp_path):
    for (recipe, right), size in product({"c4": 1, "dolma1.7": 3}.items(), ["150M", "1B"]):
        folder = tmp_path / "models" / recipe / size / "seed-15" / "step-100"
        folder.mkdir(parents=True)
        lines = [
            {"doc_id": n, "model_output": [], "metrics": {"acc_per_char": int(n < right)}} for n in range(4)
        ]
        (folder / "piqa-predictions.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        (folder / "piqa-metrics.json").write_text("{}")
    return tmp_path / "models"


def test_predictions_read_alike_from_folders_and_from_a_tarball(predictions, tmp_path):
    with tarfile.open(tarball := tmp_path / "all.tar.gz", "w:gz") as tar:
        tar.add(predictions, "models")
    for source in map(str, (predictions, tarball)):
        assert is_datadecide(source)
        scores = read_scores(source, {"size": "1B"})
        assert scores.to_numpy().tolist() == [
            ["piqa", "c4", "1B", "15", 100, 0.25],
            ["piqa", "dolma1.7", "1B", "15", 100, 0.75],
        ]
        assert (
            load(source, {"size": "1B", "recipe": "c4"})["model"].tolist() == ["c4/1B/seed-15/step-100"] * 4
        )
    tarball.write_bytes(tarball.read_bytes()[:-200])
    with pytest.raises(UserError, match="damaged or cut short"):
        read_scores(str(tarball))


def test_a_tarball_that_is_cut_anywhere_never_loses_files_in_silence(predictions, tmp_path):
    with tarfile.open(tarball := tmp_path / "all.tar.gz", "w:gz") as tar:
        tar.add(predictions, "models")
    data, whole = tarball.read_bytes(), read_scores(str(tarball))
    for size in range(30, len(data), 13):
        tarball.write_bytes(data[:size])
        with suppress(UserError):
            assert read_scores(str(tarball)).equals(whole)


def test_a_torn_line_is_named(predictions):
    path = next(predictions.rglob("*.jsonl"))
    path.write_text(path.read_text()[:-9])
    with pytest.raises(UserError, match="piqa-predictions.jsonl, line 4"):
        read_scores(str(predictions))


def test_the_table_takes_its_metric_from_json_or_python_text(tmp_path):
    metrics = [
        repr({"not_primary_metric": 9, "primary_metric": 0.25, "acc_raw": 1e-05}),
        json.dumps({"acc_raw": 0.5, "primary_metric": 1}),
        "{'primary_metric': None, 'acc_raw': np.float64(0.75)}",
    ]
    table = {"params": "4M", "data": "Dolma1.7 (no math, code)", "task": "piqa", "seed": "small aux 2"}
    pd.DataFrame(table | {"step": [0, 1, 2], "metrics": metrics}).to_parquet(tmp_path / "train-0.parquet")
    pd.DataFrame({"task": ["piqa"], "decision_acc": 80}).to_parquet(tmp_path / "scaling_law_fit-0.parquet")
    assert is_datadecide(str(tmp_path))
    with collect_notes() as notes:
        assert read_scores(str(tmp_path))["score"].tolist() == [0.25, 1]
    assert notes == ["1 rows of DataDecide lack the metric, and were left out."]
    assert read_scores(str(tmp_path), {"metric": "acc_raw", "step": [0, 2]})["score"].tolist() == [
        1e-05,
        0.75,
    ]
    with pytest.raises(UserError, match="only the command `robustness`"):
        load(tmp_path)
