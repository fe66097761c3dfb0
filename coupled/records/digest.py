"""Stable digests of plain values. Stored ids and the noise depend on them: never change them."""

import hashlib
import json


def digest(*values: object) -> str:
    """Sixteen hex digits for JSON-like values, the same in every process."""
    text = json.dumps(values, sort_keys=True, separators=(",", ":"))
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
