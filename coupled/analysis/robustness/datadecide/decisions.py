"""For DataDecide: whether the order of pretraining recipes survives a change of size, seed and checkpoint."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from coupled.records.errors import UserError, note
from coupled.stats.decisions import decision_accuracy

LAST_CHECKPOINTS = 5
_UNITS = {"K": 1e3, "M": 1e6, "B": 1e9}


def decisions(scores: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
    """A row for each dataset, size and step, from `sources.datadecide.read_scores`.

    The target is the largest size at its final step, averaged over seeds. In the target's own row, each
    seed is held against the mean of the others, which shows how much a rerun alone disagrees.
    """
    if scores["recipe"].nunique() < 2:
        raise UserError(
            f"Read {len(scores):,} score(s) of DataDecide, but a decision needs two recipes. Give its table, "
            "or predictions that lie in their folders: RECIPE/SIZE/seed-N/step-N/TASK-predictions.jsonl."
        )
    scores = scores.dropna(subset="recipe")
    scores = scores.assign(
        parameters=scores["size"].map({size: _count(size) for size in scores["size"].unique()})
    )
    records = [record for _, part in scores.groupby("dataset") for record in _one_dataset(part, level)]
    table = pd.DataFrame(records)
    if table.empty or table["accuracy"].isna().all():
        raise UserError("No two recipes can be compared at two sizes, steps or seeds. Give more of them.")
    return table


def _one_dataset(scores: pd.DataFrame, level: float) -> Iterator[dict]:
    sizes = [_Size(part) for _, part in scores.groupby("parameters")]
    largest = sizes[-1].at(sizes[-1].final)
    target = _mean(largest)
    if lacking := sorted(set(scores["recipe"]) - set(sizes[-1].recipes[~np.isnan(target)])):
        note(f"Recipes with no final score at the largest size were left out: {', '.join(lacking)}.")
    for size in sizes:
        columns = size.recipes.get_indexer(sizes[-1].recipes)
        for step in size.steps:
            small = np.where(columns >= 0, size.at(step)[:, columns], np.nan)
            final, known = step == size.final, ~np.isnan(small)
            is_target = final and size is sizes[-1]
            found = _rerun(largest, level) if is_target else decision_accuracy(small, target, level)
            yield (
                size.about
                | {"step": step, "final": final, "target": is_target}
                | {"recipes": int(known.any(axis=0).sum()), "seeds": int(known.any(axis=1).sum())}
                | dict(zip(("accuracy", "ci_low", "ci_high"), found, strict=True))
                | (size.spreads() if final else {})
            )


class _Size:
    """One size's scores on one dataset, as an array [steps, seeds, recipes]."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self.about = rows.iloc[0][["dataset", "size", "parameters"]].to_dict()
        codes, values = zip(
            *(pd.factorize(rows[key], sort=True) for key in ("step", "seed", "recipe")), strict=True
        )
        self.steps, _, self.recipes = values
        self.scores = np.full([len(value) for value in values], np.nan)
        self.scores[codes] = rows["score"]
        reached = (~np.isnan(self.scores)).any(axis=1).sum(axis=1)
        # The last step that most recipes reached: a few trained on, and a few lack a checkpoint.
        self.final = self.steps[np.flatnonzero(reached > reached.max() / 2)[-1]]

    def at(self, step: int) -> np.ndarray:
        return self.scores[self.steps.get_loc(step)]

    def spreads(self) -> dict[str, float]:
        """Standard deviations between recipes, between seeds, and between the last checkpoints."""
        last = self.scores[: self.steps.get_loc(self.final) + 1][-LAST_CHECKPOINTS:]
        return {
            "sd_recipe": _pooled_sd(last[-1].T),
            "sd_seed": _pooled_sd(last[-1]),
            "sd_checkpoint": _pooled_sd(last.reshape(len(last), -1)),
        }


def _rerun(scores: np.ndarray, level: float) -> tuple[float, ...]:
    held_out = [
        decision_accuracy(scores[[i]], _mean(np.delete(scores, i, 0)), level) for i in range(len(scores))
    ]
    return tuple(_mean(np.array(held_out)))


def _mean(values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).mean().to_numpy(float)


def _pooled_sd(values: np.ndarray) -> float:
    return float(np.sqrt(pd.DataFrame(values).var().mean()))


def _count(size: str) -> float:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?)([KMB])", size.upper())):
        raise UserError(f"Cannot read {size!r} as a model's size. DataDecide writes sizes as 150M or 1B.")
    return float(found[1]) * _UNITS[found[2]]
