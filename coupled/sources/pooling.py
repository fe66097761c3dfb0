"""Signs that scores are about to be averaged or compared though they are not of one kind.

These checks come after `--where` and `--by`, which are their cures, and so hold for every source.
"""

import math
import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from coupled.files.cell_numbers import readings
from coupled.records.errors import MODELS, UserError, note
from coupled.records.mode import Mode
from coupled.records.wording import counted, label, listing
from coupled.store.rows import SETTING, row_keys, spread

_GENERATION = re.compile(
    r"(sampling|generation|gen)?(temp|temperature|top[pk]|minp|dosample|numbeams|decoding|\w+penalty"
    r"|max(new|output|completion)?tokens|reasoningeffort|thinking|thinkingbudget)"
    r"|(n|num|k)?(few)?shots?|cot|system(prompt|message)|(prompt|chat)?template|prompt(id|name|style|variant|version)"
)
_RUN = re.compile(
    r"checkpoint|ckpt|step|(model)?(revision|version)|variant|quant|precision|adapter|engine|backend|provider"
    r"|server|solver|agent|config|setting|condition|task|benchmark|split|metric|scorer|filter"
)
_FEWEST = 10  # rows of a subject or a seed that tell its scale
MOSTLY_NO_OPTION = 0.5


def is_setting(column: object) -> bool:
    """Whether a column of the user's own has a name that settings have."""
    return bool(_GENERATION.fullmatch(_plain(column)) or _RUN.fullmatch(_plain(column)))


def check_settings(rows: pd.DataFrame, keys: Sequence[str]) -> None:
    """Rows that share `keys` form a block, in which a model must have one value of each setting."""
    for name in rows.columns:
        if name in keys or not is_setting(name):
            continue
        values = pd.Series(_values(rows[name]), index=rows.index)
        block = row_keys(rows, keys)
        if not varies(values, block, blanks=True).any():
            continue
        if (mixed := varies(values, row_keys(rows, [*keys, "model", "question_id"]))).any():
            model = rows["model"][mixed].iloc[0]
            if not _by_design(rows, values, [*keys, "model"]):
                note(f"The samples of one question differ in the column {name}, and are pooled.")
                continue
            found = values[mixed & (rows["model"] == model)].dropna().unique()
            raise UserError(
                f"The samples of {model} on one question differ in the column {name} ({listing(found, 4)}), "
                f"so they are not of one run. Choose with --where {name}=..., or keep them apart with --by "
                f"{name} or by naming the column `format` or `sampling`. If it is no setting, drop it."
            )
        if not varies(values, row_keys(rows, [*keys, "question_id"]), blanks=True).any():
            continue  # it describes the questions
        if (mixed := varies(values, row_keys(rows, [*keys, "model"]), blanks=True)).any():
            models = rows["model"][mixed].unique()
            note(f"The rows of {MODELS} are pooled, though {name} varies.", models=models)
        elif _GENERATION.fullmatch(_plain(name)) and varies(values, block).any():
            note(f"The models differ in {name}, so their differences include its effect.")


def check_scores(rows: pd.DataFrame, datasets: Collection[str]) -> None:
    """Look for marks of failure and for mixed scales in `datasets`, which have scores outside 0 to 1."""
    if datasets:
        columns = rows.columns.intersection([*SETTING, "model", "subject", "seed", "grader", "score"])
        chosen = rows.loc[rows["dataset"].isin(list(datasets)) & rows["score"].notna(), columns]
        for (dataset, *_), block in chosen.groupby(list(SETTING)):
            _check_block(block, dataset)


def note_no_option(rows: pd.DataFrame) -> None:
    """One note on all the models whose one-token reply, under mode=exact, is mostly none of the options."""
    if "extra.no_option" not in rows:
        return
    exact = rows.loc[rows["mode"] == Mode.EXACT, [*SETTING, "model", "extra.no_option"]]
    shares = exact.groupby([*SETTING, "model"], observed=True)["extra.no_option"].mean()
    worst = shares[shares > MOSTLY_NO_OPTION].groupby(["model", "dataset"], observed=True).max()
    if len(worst):
        most = "up to " if exact["format"].nunique() > 1 or exact["sampling"].nunique() > 1 else ""
        named = [f"{model} on {dataset} ({most}{share:.0%})" for (model, dataset), share in worst.items()]
        note(
            f"Under mode=exact, most of the probability falls on no option for {listing(named, 4)}. Such "
            "scores tell how often a reply opens with a label, not what the model knows. Try another prompt "
            "format, turn thinking off, or use a mode that samples."
        )


def _by_design(rows: pd.DataFrame, values: pd.Series, run: Sequence[str]) -> bool:
    """A setting goes with the seed, or recurs alike on most questions. A measurement does neither."""
    if "seed" in rows and not varies(values, row_keys(rows, [*run, "seed"])).any():
        return True
    codes = pd.util.hash_pandas_object(values, index=False)
    patterns = codes.groupby([row_keys(rows, run), row_keys(rows, ["question_id"])]).agg(["sum", "nunique"])
    usual = patterns[patterns["nunique"] > 1].groupby(level=0)["sum"].value_counts().groupby(level=0).max()
    return bool((usual / patterns.groupby(level=0).size() >= 0.8).any())


def _check_block(rows: pd.DataFrame, name: str) -> None:
    if (marked := rows["score"].isin(_failure_marks(rows["score"].to_numpy()))).any():
        note(
            f"On {name}, {listing(rows['score'][marked].unique())} looks like a mark of failure, but counts "
            f"as a score in {counted(marked.sum(), 'row')} of {listing(rows['model'][marked].unique())}. "
            "Leave a score that is missing empty."
        )
    if "grader" in rows and rows["grader"].nunique() == 1 and not rows["grader"].hasnans:
        return  # one grader has one scale
    rows = rows[~marked]
    for key in rows.columns.intersection(["model", "subject", "seed"]):
        _check_scale(rows, key, name)


def _check_scale(rows: pd.DataFrame, key: str, name: str) -> None:
    """Compares the part with the lowest ceiling to the one whose scores above 0 are typically highest."""
    parts = rows["score"].where(rows["score"] > 0).groupby(rows[key]).agg(["size", "median", "max"]).dropna()
    parts = parts[parts["size"] >= (1 if key == "model" else _FEWEST)]
    if parts.empty:
        return
    small, large = parts["max"].idxmin(), parts["median"].idxmax()
    ceiling, typical, top = parts["max"][small], parts["median"][large], parts["max"][large]
    if top <= 1 or typical <= 2 * ceiling:
        return
    found = f"On {name}, {key} {label(small)} scores up to {ceiling:g}, and {label(large)} up to {top:g}"
    if key == "model" and ceiling <= 1 and 10 < typical <= top <= 100 and rows["score"].min() >= 0:
        raise UserError(
            f"{found}, as if one were in shares and the other in percent. Put them on one scale. If they "
            "are on one already, multiply all scores by 10."
        )
    note(f"{found}. Check that they are on one scale.")


def _failure_marks(scores: np.ndarray) -> list[float]:
    """A lone negative whole number, as -1 among 0 and 1, and a row of nines far above the rest."""
    values = np.unique(scores)
    if len(values) < 2:
        return []
    marks = [values[0]] if values[0] < 0 <= values[1] and values[0] % 1 == 0 else []
    nines = re.fullmatch("99+", label(float(values[-1]))) and values[-1] > 5 * values[-2]
    return [*marks, values[-1]] if nines else marks


def _values(column: pd.Series) -> pd.Categorical:
    """A setting's cells as labels, so that 0.7 and 0.70 are one value. A cell may hold a list."""

    def value(cell: str) -> str | None:
        number = readings(cell).get(".", math.nan)
        if not math.isnan(number) and any(map(str.isdigit, cell)):
            return label(number)
        return None if _plain(cell) in ("", "na", "nan") else cell.strip()

    codes, cells = pd.factorize(column.astype("str") if column.dtype == object else column)
    return spread([value(str(cell)) for cell in cells], codes)


def varies(column: pd.Series, within: np.ndarray | pd.Series, blanks: bool = False) -> pd.Series:
    """`blanks` counts a blank as a value. It may mean "off" or "not known", so it is no ground to refuse."""
    return column.groupby(within).transform("nunique", dropna=not blanks) > 1


def _plain(column: object) -> str:
    return re.sub(r"[\W_]", "", str(column).casefold())
