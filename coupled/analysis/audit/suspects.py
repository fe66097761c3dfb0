"""The flagged questions as a list for review, those on which most models agree first."""

from typing import Any

import pandas as pd

from coupled.analysis.entries import lettered
from coupled.analysis.meanings import graded_as_free_text

QUESTION = ["dataset", "question_id"]
COLUMNS = [*QUESTION, "question", "options", "gold", "models_answer", "models_agree", "models_checked"]
COLUMNS += ["mean_p_correct", "mean_consistency", "flagged_by"]


def suspects(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """One row per flagged question of the `audit` table.

    `models_agree` counts the models that flag it with the same answer. A model and its quantized copies
    make the same mistakes, so they count once, in that count and in the means that break its ties.
    """
    checked = table[table["checked"]].astype(dict.fromkeys([*QUESTION, "model", "base"], "str"))
    checked = checked[checked.groupby(QUESTION)["flagged"].transform("any")]
    if checked.empty:
        return pd.DataFrame(columns=COLUMNS)
    bases = checked.groupby([*QUESTION, "base"])[["p_correct", "consistency"]].mean().groupby(QUESTION)
    flagged = checked[checked["flagged"]]
    flagged = flagged.assign(same=flagged["answer"].where(~flagged["free_text"]).fillna(""))
    votes = flagged.groupby([*QUESTION, "same"]).agg(
        models_answer=("answer", "first"), models_agree=("base", "nunique"), sure=("answer_share", "mean")
    )
    votes = votes.sort_values(["models_agree", "sure"], ascending=False).droplevel("same")
    found = votes.groupby(QUESTION).head(1)
    found = found.join(bases.mean().add_prefix("mean_")).assign(
        models_checked=bases.size(),
        flagged_by=flagged.groupby(QUESTION)["model"].agg(lambda names: ", ".join(sorted(set(names)))),
    )
    found = found.join(question_texts(rows)).reset_index()
    found["options"] = found["options"].map(lettered)
    order = {"models_agree": False, "mean_p_correct": True, "mean_consistency": False, "question_id": True}
    return found.sort_values(list(order), ascending=list(order.values()), ignore_index=True)[COLUMNS]


def question_texts(rows: pd.DataFrame) -> pd.DataFrame:
    """`question`, `options` and `gold` by dataset and id. They are empty where the rows lack them.

    With no `target`, an answer that scored full marks stands for the gold one.
    """
    if "target" not in rows and "answer" in rows and not graded_as_free_text(rows):
        rows = rows.assign(target=rows["answer"].where(rows["score"] == 1))
    if "target" in rows and rows["target"].hasnans:  # of several sources, not all may have the texts
        rows = rows.iloc[rows["target"].isna().argsort(kind="stable")]
    first = rows.drop_duplicates(QUESTION).reindex(
        columns=[*QUESTION, "passage", "question", "options", "target"]
    )
    texts = first.drop(columns="options").astype("str").fillna("")
    texts["question"] = (texts["passage"] + "\n\n" + texts["question"]).str.strip()
    texts["options"] = [cell if isinstance(cell, tuple) else () for cell in first["options"]]
    return texts.rename(columns={"target": "gold"}).set_index(QUESTION)[["question", "options", "gold"]]


def spelt_out(answer: Any, options: tuple[str, ...]) -> str:
    """An option's letter with its text, and any other answer as it is."""
    if not isinstance(answer, str):
        return "(no answer)"
    index = ord(answer) - ord("A") if len(answer) == 1 else -1
    return f"{answer}. {options[index]}" if 0 <= index < len(options) else answer
