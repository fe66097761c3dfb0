"""Holds DOVE's rows in 20 bytes each: a score, and codes for the model, question, format and answer."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from coupled.records.errors import UserError, note
from coupled.sources import archives

MOST_COMPACT = 12_000_000  # rows, for a caller that keeps them as codes
MOST_PLAIN = 2_000_000  # for one that may spell them out
MOST_TEXT = 500_000  # with prompts and replies
FEWEST_FORMATS = 24  # thinning stops here

AXES = ("template", "enumerator", "separator", "order", "shots")
_CELL = ["model", "question", "format"]  # the codes that tell one row from another
_TEXTS = {"prompt": "question", "response": "response", "target": "target"}  # each field's column
_UNQUANTIZED = (None, "", "none", "None", "float16", "bfloat16", "float32")
_SIZE = re.compile(r"(?<![a-z0-9.])(\d+(?:\.\d+)?)([bm])(?![a-z0-9])")

Record = dict[str, Any]


class Codes:
    """Numbers the distinct values of some fields. `describe` turns each into the columns that it gives."""

    def __init__(
        self, fields: tuple[str, ...], describe: Callable[..., Record], where: archives.Where
    ) -> None:
        self.fields, self.describe, self.where = fields, describe, where
        self.records: list[Record] = []
        self._by_record: dict[tuple, int] = {}  # two spellings may give one record
        self._code = cache(self._new_code)

    def encode(self, batch: dict[str, pa.Array]) -> np.ndarray:
        """A code for each row, and -1 where the filter rules it out."""
        columns = [batch.get(field, pa.nulls(len(batch["score"]), pa.string())) for field in self.fields]
        local = np.zeros(len(batch["score"]), dtype=np.int64)
        for column in columns:
            encoded = pc.dictionary_encode(column, null_encoding="encode")
            local = pd.factorize(local * len(encoded.dictionary) + encoded.indices.to_numpy())[0]
        _, firsts = np.unique(local, return_index=True)
        values = zip(*(column.take(firsts).to_pylist() for column in columns), strict=True)
        return np.array([self._code(value) for value in values], dtype=np.int32)[local]

    def columns(self, codes: np.ndarray) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        for name, values in pd.DataFrame(self.records).items():
            if name == "parameters":
                columns[name] = values.to_numpy(float, na_value=np.nan)[codes]
            else:
                columns[str(name)] = pd.Categorical(values).take(codes)
        return columns

    def _new_code(self, value: tuple) -> int:
        record = self.describe(*value)
        key = tuple(record.values())
        if key not in self._by_record and archives.passes(record, self.where):
            self._by_record[key] = len(self.records)
            self.records.append(record)
        return self._by_record.get(key, -1)


class DoveRows:
    def __init__(self, where: archives.Where, *, text: bool, thin: bool) -> None:
        self.codes = {
            "model": Codes(("model", "quantization", "parameters"), _model, where),
            "question": Codes(("benchmark", "index", "language"), _question, where),
            "format": Codes(AXES, _format, where),
            "answer": Codes(("answer",), lambda answer: {"answer": _option_text(answer)}, {}),
        }
        self.text, self.thin = text, thin
        self.most = MOST_TEXT if text else MOST_COMPACT if thin else MOST_PLAIN
        self.share = 1.0  # a format is kept while its draw lies below this
        self.draws: list[float] = []
        self.lengths: dict[int, float] = {}
        self.parts: list[pd.DataFrame] = []
        self.count = 0

    def add(self, batch: dict[str, pa.Array], path: str) -> None:
        for field in ("model", "benchmark", "index", *AXES):
            if batch[field].null_count:
                raise UserError(
                    f"{path} has rows with no {field}, so they cannot be placed. Download it again."
                )
        part = pd.DataFrame({name: codes.encode(batch) for name, codes in self.codes.items()})
        part["score"] = batch["score"].cast(pa.float32()).to_numpy(zero_copy_only=False)
        if ((part["score"] < 0) | (part["score"] > 1)).any():
            raise UserError(f"{path} has scores outside 0 to 1, which DOVE never gives. Download it again.")
        if "prompt" in batch:
            self._measure(batch, part["question"].to_numpy())
        if self.text:
            part = part.assign(**{field: batch[field].to_pandas() for field in _TEXTS if field in batch})
        self.draws += [_draw(record["format"]) for record in self.codes["format"].records[len(self.draws) :]]
        self.parts.append(self._kept(part[(part[_CELL] >= 0).all(axis=1)]))
        self.count += len(self.parts[-1])
        while self.count > self.most:
            self._halve()

    def frame(self) -> pd.DataFrame:
        rows, self.parts = pd.concat(self.parts, ignore_index=True), []
        if self.share < 1:
            note(
                f"DOVE has too many rows to hold, so a random {rows['format'].nunique():,} of its "
                f"{len(self.draws):,} formats were kept, the same for every model. Use --where to read less."
            )
        rows = self._without_repeats(rows)
        columns: dict[str, Any] = {}
        for name, codes in self.codes.items():
            columns |= codes.columns(rows[name].to_numpy())
        lengths = pd.Series(self.lengths, dtype="float32").reindex(range(len(self.codes["question"].records)))
        columns |= {"score": rows["score"].to_numpy(), "length": lengths.to_numpy()[rows["question"]]}
        columns |= {name: rows[field].array for field, name in _TEXTS.items() if field in rows}
        if "target" in rows:
            columns["target"] = rows["target"].map(_option_text, na_action="ignore").array
        return pd.DataFrame(columns, copy=False)

    def _without_repeats(self, rows: pd.DataFrame) -> pd.DataFrame:
        """By sorting, which takes about a quarter of the memory that `drop_duplicates` does."""
        sizes = [len(self.codes[key].records) for key in _CELL]
        cells = np.ravel_multi_index([rows[key] for key in _CELL], sizes)
        order = np.argsort(cells, kind="stable")
        cells = cells[order]
        repeats = order[1:][cells[1:] == cells[:-1]]
        if not len(repeats):
            return rows
        note(f"{len(repeats):,} rows of DOVE repeat a model, question and format; the first was kept.")
        return rows.drop(index=repeats).reset_index(drop=True)

    def _measure(self, batch: dict[str, pa.Array], questions: np.ndarray) -> None:
        """A question's length with its options: its shortest prompt with no examples, less the template."""
        lengths = pc.subtract(pc.utf8_length(batch["prompt"]), pc.utf8_length(batch["template"])).to_pandas()
        bare = pc.equal(batch["shots"].cast(pa.int64()), 0).to_numpy(zero_copy_only=False)
        for question, length in lengths[bare].groupby(questions[bare]).min().dropna().items():
            self.lengths[question] = min(length, self.lengths.get(question, np.inf))

    def _kept(self, part: pd.DataFrame) -> pd.DataFrame:
        return part[np.array(self.draws)[part["format"]] < self.share] if self.share < 1 else part

    def _halve(self) -> None:
        self.share /= 2
        if not self.thin or sum(draw < self.share for draw in self.draws) < FEWEST_FORMATS:
            raise UserError(
                f"More than {self.most:,} rows of DOVE match, which is too many to hold. Give fewer "
                "files, or narrow them with --where, as in dataset=mmlu, subject=anatomy or prompt.shots=0."
            )
        self.parts = [self._kept(part) for part in self.parts]
        self.count = sum(map(len, self.parts))


def _model(name: str, precision: str | None, parameters: int | None) -> Record:
    """DOVE_Lite has no size, so the name's is taken: the largest, for a mixture such as OLMoE-1B-7B."""
    sizes = [float(size) * (1e9 if unit == "b" else 1e6) for size, unit in _SIZE.findall(name.lower())]
    variant = name if precision in _UNQUANTIZED else f"{name}+{precision}"
    return {"model": variant, "base": name, "parameters": max(sizes, default=parameters)}


def _question(benchmark: str, index: int, language: str | None) -> Record:
    dataset, _, subject = benchmark.partition(".")
    dataset = dataset if language in (None, "en") else f"{dataset}:{language}"
    return {"dataset": dataset, "subject": subject, "question_id": f"{benchmark}/{index}"}


def _format(template: str, enumerator: str, separator: str, order: str, shots: int) -> Record:
    separator = " " if separator == "\\s" else separator  # DOVE's name for a space
    digest = hashlib.sha256(template.encode()).hexdigest()[:8]
    axes = dict(zip(AXES, (template, enumerator, separator, order, int(shots)), strict=True))
    name = f"{digest}/{enumerator}/{separator!r}/{order}/{int(shots)}-shot"
    return {"format": name} | {f"prompt.{axis}": value for axis, value in axes.items()}


def _option_text(answer: str | None) -> str | None:
    """ "β. Paris" without its label, so that answers compare across enumerators and orders."""
    return re.sub(r"^\S{1,5}\. ", "", answer, count=1) if answer else None


def _draw(name: str) -> float:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:6]) / 2**48
