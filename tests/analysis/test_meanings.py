import numpy as np
import pandas as pd
import pytest

from coupled.analysis import meanings
from coupled.analysis.meanings import cluster_replies, sentence_embedder
from coupled.records.errors import UserError, collect_notes


def test_replies_are_embedded_a_chunk_at_a_time_and_cluster_within_their_question(monkeypatch):
    monkeypatch.setattr(meanings, "CHUNK", 3)
    batches = []

    def embed(texts):
        batches.append(texts)
        return np.array([[text.count("x"), text.count("y")] for text in texts])

    replies = pd.Series(["x1", "x2", "y3", "x4", "x5", None, "y6"], index=range(10, 17))
    leaders = cluster_replies(replies, np.array([1, 0, 1, 0, 1, 2, 2]), embed)
    assert leaders.fillna("").tolist() == ["x1", "x2", "y3", "x2", "x1", "", "y6"]
    assert len(batches) > 1


def test_a_model_in_a_folder_embeds_and_a_folder_with_none_is_refused(tmp_path):
    pytest.importorskip("sentence_transformers", reason="needs the embeddings extra")
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "one", "two"]
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(tmp_path / "bert")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained(tmp_path / "bert")
    with collect_notes() as notes:
        vectors = sentence_embedder(str(tmp_path / "bert"))(["one", "two", "one"])
    assert vectors[0] == pytest.approx(vectors[2], abs=1e-5) and vectors[0] != pytest.approx(vectors[1])
    assert "consistency may be too high" in notes[0]
    with pytest.raises(UserError, match="--embedder"):
        sentence_embedder(str(tmp_path))(["one"])
