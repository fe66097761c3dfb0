"""Reads DOVE (arXiv 2503.01622), flat or nested, a batch of the needed columns at a time."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from coupled.files.json_text import read_jsonl
from coupled.records.errors import UserError
from coupled.sources import archives
from coupled.sources.dove_rows import AXES, DoveRows

SUFFIXES = (".parquet", ".json", ".jsonl")
FILTERS = (
    "model",
    "base",
    "dataset",
    "subject",
    "question_id",
    "format",
    *(f"prompt.{axis}" for axis in AXES),
)

_AXES = "prompt_config.dimensions"
# Our name for a field: its name in DOVE_Lite, then its paths in the nested layout.
FIELDS = {
    "benchmark": ("dataset", "instance.sample_identifier.dataset_name"),
    "index": ("sample_index", "instance.sample_identifier.hf_index"),
    "model": ("model", "model.model_info.name"),
    "template": ("dimensions_4: instruction_phrasing_text", f"{_AXES}.instruction_phrasing.text"),
    "enumerator": ("dimensions_1: enumerator", f"{_AXES}.enumerator", f"{_AXES}.mc_enumerator"),
    "separator": ("dimensions_2: separator", f"{_AXES}.separator", f"{_AXES}.mc_separator"),
    "order": (
        "dimensions_3: choices_order",
        f"{_AXES}.choices_order.method",
        f"{_AXES}.mc_choices_order.method",
    ),
    "shots": ("dimensions_5: shots", f"{_AXES}.shots"),
    "score": ("score", "evaluation.score"),
}
OPTIONAL = {
    "answer": ("closest_answer", "evaluation.evaluation_method.closest_answer"),
    "quantization": ("quantization", "model.inference_settings.quantization.bit_precision"),
    "parameters": ("model.configuration.parameters",),
    "language": ("instance.language",),
}
PROMPT = {"prompt": ("raw_input", "instance.raw_input")}
REPLY = {
    "response": ("generated_text", "output.response"),
    "target": ("ground_truth", "evaluation.ground_truth"),
}

_LAYOUT = re.compile(
    r"(?P<model>[^/\\]+)[/\\](?P<language>[^/\\]+)[/\\](?:shots_)?(?P<shots>\d+)(?:_shots?)?[/\\]"
    r"(?P<dataset>[^./\\]+)(?:\.(?P<subject>[^/\\]+))?\.parquet$"
)


def is_dove(source: str) -> bool:
    return archives.is_collection(source, "dove", SUFFIXES, _looks_like_dove)


def read_dove(
    source: archives.Sources,
    where: Mapping[str, Any] | None = None,
    text: bool = False,
    *,
    thin: bool = False,
) -> pd.DataFrame:
    """One row per model, question and format, with categorical columns.

    A source with more rows than memory allows is refused, or with `thin` cut to a random share of its
    formats. `where` is applied to the paths where it can be, so that other files are never opened.
    """
    conditions = archives.conditions(where, FILTERS, "DOVE")
    rows, measured = DoveRows(conditions, text=text, thin=thin), set()
    for path in _choose(list(archives.list_files(source, SUFFIXES)), conditions):
        place = _LAYOUT.search(path)
        questions = place.group("language", "dataset", "subject") if place else path
        # The prompts are most of a file. Those with no examples give each question's length: once is enough.
        measuring = questions not in measured and not (place and int(place["shots"]))
        extra = PROMPT | REPLY if text else PROMPT if measuring else {}
        for batch in _batches(path, OPTIONAL | extra):
            if place and "language" not in batch:
                batch["language"] = pa.repeat(place["language"], len(batch["score"]))
            rows.add(batch, path)
        if measuring:
            measured.add(questions)
    if not rows.count:
        cure = "Check --where against its models, datasets and axes." if conditions else "Check the path."
        raise UserError(f"No rows of DOVE were found. {cure}")
    frame = rows.frame()
    archives.note_absent(frame, conditions, "DOVE")
    return frame


def _looks_like_dove(path: str) -> bool:
    start = archives.peek(path)
    nested = '"evaluation_id"' in start and '"prompt_config"' in start
    return nested or '"dimensions_1: enumerator"' in start


def _choose(paths: list[str], where: archives.Where) -> list[str]:
    """The files that can hold wanted rows. A condition with a value that no path shows rules out none."""
    places = {path: place.groupdict() for path in paths if (place := _LAYOUT.search(path))}
    # `--where subject=a,b` also asks for the one name "a,b", which no path holds.
    where = {key: [value for value in values if "," not in value] for key, values in where.items()}
    wanted = {
        "model": {re.sub(r".*/|\+.*", "", name) for name in where.get("model", ())},
        "dataset": {name.partition(":")[0] for name in where.get("dataset", ())},
        "subject": set(where.get("subject", ())),
        "shots": set(where.get("prompt.shots", ())),
    }
    present = {part: {place[part] for place in places.values()} for part in wanted}
    shown = {part: values for part, values in wanted.items() if values and values <= present[part]}
    return [path for path in paths if archives.passes(places.get(path, {}), shown)]


def _batches(path: str, optional: Mapping[str, tuple[str, ...]]) -> Iterator[dict[str, pa.Array]]:
    if path.endswith(".parquet"):
        with archives.open_parquet(path) as file:
            names = _find_columns({column.path for column in file.schema}, optional, path)
            for batch in file.iter_batches(archives.BATCH_ROWS, columns=[*names.values()], use_threads=False):
                yield {field: _column(batch, name) for field, name in names.items()}
    elif not path.startswith(archives.HUB) and _looks_like_dove(path):
        records = pd.json_normalize(read_jsonl(path))
        names = _find_columns(set(records.columns), optional, path)
        try:
            yield {field: pa.array(records[name].tolist(), from_pandas=True) for field, name in names.items()}
        except pa.ArrowException as error:
            raise UserError(f"{path} has a field of mixed types ({error}). Download it again.") from None


def _find_columns(present: set[str], optional: Mapping[str, tuple[str, ...]], path: str) -> dict[str, str]:
    spellings = {**FIELDS, **optional}
    names = {field: name for field in spellings for name in spellings[field] if name in present}
    if missing := [FIELDS[field][0] for field in FIELDS if field not in names]:
        raise UserError(f"{path} lacks DOVE's columns {missing}. Give a folder that holds only DOVE's files.")
    return names


def _column(batch: pa.RecordBatch, name: str) -> pa.Array:
    top, *below = name.split(".")
    column = pc.struct_field(batch[top], below) if below else batch[top]
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
