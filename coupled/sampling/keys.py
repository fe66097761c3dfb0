"""A 64-bit key for each token, made from its bytes, so that two vocabularies share their noise."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


class Piece(NamedTuple):
    """What a token stands for. Equal bytes in two namespaces are two different tokens."""

    namespace: str  # "text", "byte" (a SentencePiece fallback), "special", or "end"
    data: bytes


def token_pieces(tokenizer: Any) -> list[Piece | None]:
    """The piece of each id, and None for an id that no token has."""
    vocabulary: dict[str, int] = tokenizer.get_vocab()
    added = {index: token.special for index, token in tokenizer.added_tokens_decoder.items()}
    alphabet = _byte_alphabet()
    letters = {letter for token, index in vocabulary.items() if index not in added for letter in token}
    byte_level = "Ġ" in letters and letters <= alphabet.keys()

    pieces: list[Piece | None] = [None] * (max(vocabulary.values()) + 1)
    for token, index in vocabulary.items():
        if index in added:
            pieces[index] = Piece("special" if added[index] else "text", token.encode())
        elif byte_level:
            pieces[index] = Piece("text", bytes(alphabet[letter] for letter in token))
        elif fallback := _BYTE_TOKEN.fullmatch(token):
            pieces[index] = Piece("byte", bytes.fromhex(fallback[1]))
        else:
            pieces[index] = Piece("text", token.replace("▁", " ").encode())
    return pieces


def turn_end(tokenizer: Any, **template_args: Any) -> int | None:
    """The special token with which the chat template closes a reply, or else the end-of-text token."""
    if not tokenizer.chat_template:
        return tokenizer.eos_token_id
    mark = "Zq7reply"
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": mark}]
    _, found, rest = tokenizer.apply_chat_template(messages, tokenize=False, **template_args).partition(mark)
    special = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
    closing = tokenizer.encode(rest, add_special_tokens=False) if found else []
    return next((index for index in closing if index in special), tokenizer.eos_token_id)


def token_keys(pieces: Iterable[Piece | None], end: int | None) -> np.ndarray:
    """Distinct int64 keys, one for each id. The token `end` takes the key that all models share."""
    keys: dict[int, None] = {}
    for index, piece in enumerate(pieces):
        namespace, data = Piece("end", b"") if index == end else piece or Piece("unused", b"%d" % index)
        copy = 0
        # Two tokens with one key would win and lose together, and the sample would not be exact.
        while (key := _hash(namespace, copy, data)) in keys:
            copy += 1
        keys[key] = None
    return np.fromiter(keys, np.int64, len(keys))


def _hash(namespace: str, copy: int, data: bytes) -> int:
    message = f"{namespace}:{copy}:".encode() + data
    return int.from_bytes(hashlib.blake2b(message, digest_size=8).digest(), "little", signed=True)


def _byte_alphabet() -> dict[str, int]:
    """Byte-level BPE writes a visible Latin-1 byte as itself, and the others as U+0100 onwards."""
    hidden = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
    visible = {chr(byte): byte for byte in range(256) if byte not in hidden}
    return visible | {chr(256 + place): byte for place, byte in enumerate(hidden)}
