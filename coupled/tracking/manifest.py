"""What a study asks for, as the wandb run named `study` carries it."""

import base64
import json
import zlib
from collections.abc import Mapping, Sequence

from coupled.records.runs import Run
from coupled.store.asked import Asked

JOB_TYPE, FIELD = "study", "asked"


def encode(asked: Sequence[Asked], contents: Mapping[str, str]) -> str:
    """`contents` has a digest of the rows of each run that is whole.

    It is packed small enough for a config, which arrives with its run or not at all, as a file need not.
    """
    records = [
        [vars(each) | {"run": each.run.to_dict(), "questions": None}, contents.get(each.run.key)]
        for each in asked
    ]
    return base64.b64encode(zlib.compress(json.dumps(records).encode())).decode()


def decode(text: str) -> list[tuple[Asked, str | None]]:
    records = json.loads(zlib.decompress(base64.b64decode(text)))
    return [(Asked(**each | {"run": Run.from_dict(each["run"])}), content) for each, content in records]
