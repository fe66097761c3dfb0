"""Clusters free text by meaning, with sentence embeddings. Only this part of analysis needs torch."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from coupled.graders.protocol import Reply
from coupled.graders.registry import kind_of
from coupled.graders.text import text_rule
from coupled.graders.thinking import strip_thinking
from coupled.records.errors import UserError, note
from coupled.records.question import Question
from coupled.stats.consistency import cluster_vectors

SIMILARITY = 0.85
CHUNK = 4096  # replies embedded at once, so that memory does not grow with the study

Embed = Callable[[Sequence[str]], np.ndarray]


def _versions(rows: pd.DataFrame, *answers: str) -> list[str]:
    """The versions in the rows whose kind of grader gives such `answers`."""
    versions = rows["grader"].dropna().unique() if "grader" in rows else ()
    return [version for version in versions if (kind := kind_of(version)) and kind.answers in answers]


def graded_as_free_text(rows: pd.DataFrame) -> bool:
    """Whether `answer` is no canonical answer, but a whole program or a list of faults."""
    return bool(_versions(rows, "free text", "none"))


def answered_verbatim(rows: pd.DataFrame) -> np.ndarray:
    """Where `answer` is the whole reply, as a custom grader gave only a score. With no replies, it may be."""
    if "grader" not in rows or "answer" not in rows:
        return np.zeros(len(rows), bool)
    verbatim = (rows["grader"].isin(_versions(rows, "either")) & rows["answer"].notna()).to_numpy(bool, True)
    if "response" in rows:
        pairs = zip(rows["answer"][verbatim], rows["response"][verbatim], strict=True)
        verbatim[verbatim] = [
            not isinstance(reply, str) or answer in (reply.strip(), (strip_thinking(reply) or "").strip())
            for answer, reply in pairs
        ]
    return verbatim


def text_answer(text: str, ignore_case: bool = True) -> str | None:
    """What the text grader reads: the stated answer, or else the whole text, without its dress."""
    return text_rule(ignore_case)(Reply(Question("", ""), text), text).answer


def sentence_embedder(name: str) -> Embed:
    """Embeds texts with the named model, which loads on first use."""

    @cache
    def model() -> Any:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError:
            raise UserError("Embeddings need an extra: pip install '.[embeddings]'.") from None
        try:
            loaded = SentenceTransformer(
                name, trust_remote_code=False, model_kwargs={"use_safetensors": True}
            )
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot load the embedding model {name} ({str(error).splitlines()[0]}). "
                "Give --embedder a hub name or a folder, with safetensors weights."
            ) from None
        note(
            f"Free text was clustered by {name}, which reads a reply's first {loaded.max_seq_length} tokens. "
            "Embeddings tell topics apart far better than conclusions, so consistency may be too high."
        )
        return loaded

    return lambda texts: model().encode(list(texts), show_progress_bar=False)


def cluster_replies(responses: pd.Series, owners: np.ndarray, embed: Embed) -> pd.Series:
    """For each reply, the first reply of its cluster among those with the same owner. None if it is empty."""
    texts = [(strip_thinking(text) or "").strip() for text in responses.fillna("")]
    said = pd.DataFrame({"text": texts, "owner": owners})
    said = said[said["text"] != ""]
    sizes = said["owner"].value_counts(sort=False)
    leaders = np.full(len(texts), None, dtype=object)
    for _, chunk in said.groupby(said["owner"].map(sizes.cumsum() // CHUNK)):
        codes, distinct = pd.factorize(chunk["text"])
        vectors = np.asarray(embed(list(distinct)))
        for members in chunk.groupby("owner").indices.values():
            labels = cluster_vectors(vectors[codes[members]], SIMILARITY)
            _, first, cluster = np.unique(labels, return_index=True, return_inverse=True)
            leaders[chunk.index[members]] = distinct[codes[members[first[cluster]]]]
    return pd.Series(leaders, index=responses.index, dtype="str")
