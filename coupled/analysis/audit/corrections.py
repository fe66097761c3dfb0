"""Applies corrected labels and exclusions to rows in memory, and shows how scores and ranks move."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from coupled.analysis.compare.pairs import UNCLUSTERED
from coupled.analysis.compare.rank import rank_scores
from coupled.analysis.meanings import answered_verbatim, graded_as_free_text, text_answer
from coupled.files.cell_numbers import to_numbers
from coupled.graders.choice import CHOICE
from coupled.graders.number import NUMBER
from coupled.graders.registry import kind_of
from coupled.records.errors import UserError, collect_notes, note
from coupled.records.mode import Mode
from coupled.records.wording import label, listing
from coupled.store.rows import SETTING, normalize

_LOOKS = ((NUMBER, r"-?[\d./]+"), (CHOICE, "[A-Z]"))  # of the answers, for rows that name no grader
_MOVED = ("questions", "score", "ci_low", "ci_high", "rank", "rank_low", "rank_high")
_RELATED = "Some questions share a passage, which the intervals and ranges of ranks here do not allow for."

Canonical = Callable[[str], str | None]


def correct(rows: pd.DataFrame, corrections: pd.DataFrame) -> pd.DataFrame:
    """The rows as they would be graded under `review_file.read_corrections`."""
    rows = normalize(rows)
    places = rows.groupby(["dataset", "question_id"]).indices
    score, kept = rows["score"].to_numpy(copy=True), np.ones(len(rows), dtype=bool)
    changed = excluded = 0
    unmatched: list[object] = []
    for dataset, own in _locate(corrections, list(places)).groupby("dataset"):
        canonical, numeric = _canonical(rows[rows["dataset"] == dataset])
        own["correction"] = _plain_numbers(own["correction"]) if numeric else own["correction"]
        for question_id, verdicts in own.groupby("question_id"):
            index = places[dataset, question_id]
            samples = rows.iloc[index]
            targets = {text and _target(text, samples, canonical) for text in verdicts["correction"]}
            if len(targets) > 1:
                raise UserError(
                    f"The corrections give question {question_id} two different verdicts. Keep one."
                )
            if target := targets.pop():
                score[index], changed = _rescore(samples, target, canonical), changed + 1
                unmatched += [] if np.nansum(score[index]) else [question_id]
            else:
                kept[index], excluded = False, excluded + 1
    if unmatched:
        note(f"No reply gives the corrected answer to {listing(unmatched, 5)}. Check how it is written.")
    if not kept.any():
        raise UserError("The corrections exclude every question, which leaves nothing to score.")
    note(f"{changed:,} label(s) corrected, {excluded:,} question(s) excluded. The source is unchanged.")
    return rows.assign(score=score)[kept]


def movement(before: pd.DataFrame, after: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
    """Each model's score, place and rank set, before the corrections and after them."""
    with collect_notes() as notes:
        now, then = _board(after, level), _board(before, level)
    for text in notes:  # `audit` has no --cluster to recommend
        note(_RELATED if text.kind == UNCLUSTERED else text)
    table = now.merge(then, on=[*SETTING, "model"], suffixes=("", "_before"))
    return table.assign(change=table["score"] - table["score_before"])


def _board(rows: pd.DataFrame, level: float) -> pd.DataFrame:
    board = rank_scores(rows, level=level)
    scores = board["score"].round(12).groupby([board[key] for key in SETTING])
    board["rank"] = scores.rank(method="min", ascending=False).astype("Int64")
    return board[[*SETTING, "model", *_MOVED]]


def _locate(corrections: pd.DataFrame, known: list[tuple[str, str]]) -> pd.DataFrame:
    """The corrections that name a question of the rows, each with its dataset."""
    questions = pd.DataFrame(known, columns=["found_in", "question_id"], dtype="str")
    pairs = corrections.reset_index(names="row").merge(questions, on="question_id")
    named = pairs["dataset"] == pairs["found_in"]
    alike = (pairs["dataset"] == "") | (pairs["dataset"].map(_loosely) == pairs["found_in"].map(_loosely))
    pairs = pairs[named | (alike & ~pairs["row"].isin(pairs["row"][named]))]
    if (twice := pairs["row"].duplicated()).any():
        raise UserError(
            f"Several datasets have a question {pairs['question_id'][twice].iloc[0]}. "
            "Add a column `dataset` to the corrections."
        )
    if len(lost := corrections["question_id"].drop(index=pairs["row"])):
        text = (
            f"{len(lost):,} of {len(corrections):,} corrections name no question of these results: "
            f"{listing(lost, 5)}. Check their dataset, and that no spreadsheet took an id for a number."
        )
        if pairs.empty:
            raise UserError(text)
        note(text)
    return pairs.assign(dataset=pairs["found_in"]).set_index("row")


def _canonical(rows: pd.DataFrame) -> tuple[Canonical, bool]:
    """How this dataset's grader spells an answer, and whether that is as a number."""
    answers = [str(answer) for answer in rows["answer"].dropna().unique()] if "answer" in rows else []
    graders = [kind_of(version) for version in rows["grader"].dropna().unique()] if "grader" in rows else []
    if answers and not graders:
        graders = [kind for kind, look in _LOOKS if all(re.fullmatch(look, text) for text in answers)]
    if graders and (kind := graders[0]) and kind.spell and all(other is kind for other in graders):
        return kind.spell, kind.numeric
    ignore_case = all(text == text.casefold() for text in answers)
    return lambda text: text_answer(text, ignore_case), False


def _plain_numbers(cells: pd.Series) -> pd.Series:
    """Without decimal commas and thousands marks. The whole column decides which is which."""
    digits = cells.str.fullmatch(r"[-+−]?[\d.,\s'’]*\d")
    if not cells[digits].str.contains(r"[,\s'’]").any():
        return cells
    numbers = to_numbers(cells.where(digits, "").reindex(range(cells.index.max() + 1)), "The corrections")
    return cells.mask(digits, numbers[cells.index].map(label))


def _loosely(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def _options(samples: pd.DataFrame) -> tuple[str, ...]:
    options = samples["options"].iloc[0] if "options" in samples else ()
    return options if isinstance(options, tuple) else ()


def _target(text: str, samples: pd.DataFrame, canonical: Canonical) -> str:
    """A correction as the grader would spell it. An option is named by its letter, its text, or both."""
    question_id = samples["question_id"].iloc[0]
    if options := _options(samples):
        texts = {chr(ord("A") + index): _loosely(own) for index, own in enumerate(options)}
        typed = _loosely(text)
        if (letter := typed.strip("(). ").upper()) in texts:
            return str(canonical(letter))
        named = [letter for letter, own in texts.items() if typed in (own, f"{letter.lower()}. {own}")]
        if len(named) != 1:
            raise UserError(
                f"The correction {text!r} does not name one option of question {question_id}. "
                f"Give a letter from A to {max(texts)}."
            )
        text = named[0]
    if not (target := canonical(text)):
        raise UserError(
            f"The correction {text!r} for question {question_id} is no answer of its kind. "
            "Give one number for a number, and name an option by its letter."
        )
    return target


def _rescore(samples: pd.DataFrame, target: str, canonical: Canonical) -> np.ndarray:
    """Scores under a new target. It first checks that the stored scores are a plain match of answers."""
    stored = samples["score"].to_numpy()
    exact = (samples["mode"] == Mode.EXACT).to_numpy()
    drawn = ~exact & ~np.isnan(stored)
    answers = np.array([canonical(a) if isinstance(a, str) else None for a in samples.get("answer", stored)])
    right = set(answers[drawn & (stored == 1)])
    gold = samples["target"].iloc[0] if "target" in samples else None
    right |= {canonical(gold)} if isinstance(gold, str) and gold else set()
    graded_by_match = len(right) <= 1 and None not in right and "answer" in samples
    graded_by_match &= np.array_equal(stored[drawn], [a in right for a in answers[drawn]])
    if not graded_by_match or graded_as_free_text(samples):  # programs that all fail match by chance
        raise UserError(
            f"The scores of question {samples['question_id'].iloc[0]} are not a match of `answer` against "
            "one target, so a correction cannot be applied. Exclude it, or mend the dataset and grade again."
        )
    if answered_verbatim(samples).any():
        note(
            "The custom grader gave no `answer`, and was not run again: a reply counts for a correction only "
            "if it is that text or states it. For the grader's own verdict, mend the dataset and sweep again."
        )
    scores = np.where(drawn, answers == target, stored)
    if exact.any():
        shares = samples["probabilities"][exact] if "probabilities" in samples else [()]
        if not all(isinstance(each, tuple) and each for each in shares):
            raise UserError("To correct mode=exact needs each option's probability. Give the study's folder.")
        scores[exact] = [each[ord(target.upper()) - ord("A")] for each in shares]
    return scores
