"""The per-sample logs that lm-evaluation-harness writes under `--log_samples`."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from coupled.digest import digest
from coupled.errors import UserError, note
from coupled.files.text import read_json, read_jsonl

_NAME = re.compile(r"samples_(?P<task>.+)_(?P<stamp>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl?(?:\.gz)?")
# The first of these that a task has is its score; failing that, the first metric that it lists.
_METRICS = ("acc", "exact_match", "prompt_level_strict_acc", "pass@1", "pass_at_1", "acc_norm", "f1")
_TASK_SETUP = ("num_fewshot", "doc_to_text", "description", "generation_kwargs")


def is_samples(start: str) -> bool:
    return bool(re.search(r'(?<!\\)"doc_id"\s*:', start) and re.search(r'(?<!\\)"filtered_resps"\s*:', start))


def is_results(start: str) -> bool:
    return bool(re.match(r'\{\s*"results"\s*:\s*\{', start))


def samples_beside(results: Path) -> list[Path]:
    stamp = results.stem.removeprefix("results_")
    paths = [path for path in sorted(results.parent.iterdir()) if _task_and_stamp(path)[1] == stamp]
    if not paths:
        raise UserError(
            f"{results} holds only averages, and no samples_*_{stamp}.jsonl lies beside it. "
            "Run lm_eval with --log_samples."
        )
    return paths


def read_samples(path: Path) -> pd.DataFrame:
    task, stamp = _task_and_stamp(path)
    beside = path.with_name(f"results_{stamp}.json")
    results = read_json(beside) if stamp and beside.exists() else {}
    config = results.get("config") or {}
    model = results.get("model_name") or path.absolute().parent.name.replace("__", "/")
    if not results.get("model_name"):
        note(f"No results file names the model of {path}, so it is called {model!r}, after its folder.")
    records = read_jsonl(path)
    metrics = _metrics(records, path)
    rows = pd.DataFrame([_row(record, task, metrics) for record in records])
    logged = rows["question_id"].nunique()
    if logged < (run := results.get("n-samples", {}).get(task, {}).get("effective", 0)):
        note(f"{path} has {logged} of the {run} documents that were run, so its mean is not lm_eval's.")
    group, own = _top_group(results, task), results.get("configs", {}).get(task, {})
    setup = [own.get(name) for name in _TASK_SETUP], results.get("system_instruction")
    return rows.assign(
        model=model,
        dataset=group,
        subject="" if group == task else task,
        run=stamp or path.name,
        seed=0,
        loaded_as=digest(config.get("model_args")),  # these arguments may hold a token
        setup=digest(setup, bool(results.get("chat_template"))),
    )


def _task_and_stamp(path: Path) -> tuple[str, str | None]:
    found = _NAME.fullmatch(path.name)
    return (found["task"], found["stamp"]) if found else ("default", None)


def _metrics(records: list[dict[str, Any]], path: Path) -> list[str]:
    """The metrics that have a number for each sample, the score first."""
    first = records[0]
    listed = first.get("metrics") or [name for name in first if name != "doc_id"]
    names = [name for name in listed if isinstance(first.get(name), int | float)]
    names.sort(key=lambda name: _METRICS.index(name) if name in _METRICS else len(_METRICS))
    if not names:
        raise UserError(f"{path} has no metric with one number per sample, so there is nothing to compare.")
    if len(names) > 1 or names[0] not in _METRICS:
        note(f"Of lm_eval's metrics {', '.join(names)}, the score is {names[0]}.")
    return names


def _row(record: dict[str, Any], task: str, metrics: list[str]) -> dict[str, Any]:
    # The hash keeps two different versions of a dataset from pairing by row number.
    content = str(record.get("doc_hash") or digest(record["doc"]))[:8]
    response, answer = _first_text(record["resps"]), _first_text(record["filtered_resps"])
    extracted = isinstance(record["filtered_resps"][0], str)  # else programs, or log-likelihoods
    generated = extracted or isinstance(record["resps"][0][0], str)
    doc = record["doc"]
    return {
        "question_id": f"{task}/{record['doc_id']}/{content}",
        "format": "default" if record.get("filter", "none") == "none" else record["filter"],
        "score": record.get(metrics[0]),
        **{f"extra.{name}": record.get(name) for name in metrics[1:]},
        "answer": answer if extracted and answer != "[invalid]" else None,
        "unparsed": float(answer == "[invalid]") if extracted else None,
        "question": str(next((doc[k] for k in ("question", "prompt", "query", "problem") if k in doc), "")),
        "target": str(record.get("target", "")),
        "response": response if generated else None,
    }


def _first_text(value: Any) -> str:
    while isinstance(value, list) and value:
        value = value[0]
    return str(value)


def _top_group(results: dict[str, Any], task: str) -> str:
    """The widest group over this task that lm_eval itself averages, such as `mmlu`."""
    averaged = {name for name, row in results.get("groups", {}).items() if any("," in key for key in row)}
    groups = results.get("group_subtasks", {})
    parents = {child: name for name, children in groups.items() if name in averaged for child in children}
    while task in parents:
        task = parents.pop(task)
    return task
