import pytest

from coupled.sampling.keys import Piece, token_keys, token_pieces, turn_end
from tests.fixtures.checkpoints import byte_tokenizer, sentencepiece_tokenizer


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    return byte_tokenizer(), sentencepiece_tokenizer(tmp_path_factory.mktemp("sentencepiece"))


def keys_by_token(tokenizer):
    keys = token_keys(token_pieces(tokenizer), turn_end(tokenizer))
    return {token: keys[index] for token, index in tokenizer.get_vocab().items()}


def test_pieces_spell_the_text(tokenizers):
    text = "The café\n  is 日本\x7f\xad"
    for tokenizer in tokenizers:
        pieces = token_pieces(tokenizer)
        ids = tokenizer.encode(text, add_special_tokens=False)
        assert b"".join(pieces[index].data for index in ids).decode().lstrip() == text


def test_equal_bytes_share_a_key_across_kinds_of_tokenizer(tokenizers):
    byte_level, sentencepiece = map(keys_by_token, tokenizers)
    assert byte_level["Ġthe"] == sentencepiece["▁the"]
    assert byte_level["a"] == sentencepiece["a"] != sentencepiece["<0x61>"]


def test_no_two_tokens_share_a_key(tokenizers):
    for tokenizer in tokenizers:
        assert len(set(keys_by_token(tokenizer).values())) == len(tokenizer)
    twins = [Piece("text", b"<s>"), Piece("text", b"<s>"), Piece("special", b"<s>"), None, None]
    assert len(set(token_keys(twins, end=None))) == 5


def test_the_end_of_a_turn_has_one_key_in_all_models(tokenizers):
    chat, base = map(keys_by_token, tokenizers)
    assert chat["<|end|>"] == base["</s>"] != chat["</s>"]
