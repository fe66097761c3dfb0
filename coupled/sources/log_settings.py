"""How a logged run was set up, kept so that two runs can be told apart and no secret can be shown.

Every setting counts unless it is known to be harmless, so one that a later version of a tool adds counts too.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from coupled.records.digest import digest

Fingerprint = frozenset[tuple[str, str]]  # each setting's name, with a digest of its value

# The columns of fingerprints that each reader adds to its rows.
LOADED_AS = "loaded_as"  # the model's arguments, its backend and its server
SOLVER = "solver"  # the program around the model
SETUP = "setup"  # what holds for a whole run, such as the temperature
TASK_SETUP = "task_setup"  # what may differ from subject to subject, such as the prompt
COLUMNS = [LOADED_AS, SOLVER, SETUP, TASK_SETUP]

_HARMLESS = re.compile(
    r"(\w+_)?(seed|timeout|api_key|batch_sizes?)|(hf_|auth_|use_auth_)?token|cache_dir|log_\w+"
    r"|max_retries|max_connections|num_concurrent"
)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")  # in the repr of a function, and new in each process


def relevant(settings: Mapping[str, Any] | None, harmless: str = "") -> dict[str, Any]:
    """Without what cannot change a reply. `harmless` has further such names, between spaces."""
    names = harmless.split()
    return {k: v for k, v in (settings or {}).items() if k not in names and not _HARMLESS.fullmatch(k)}


def fingerprint(settings: Mapping[str, Any]) -> Fingerprint:
    return frozenset(
        (name, digest(_ADDRESS.sub("", json.dumps(value, sort_keys=True))))
        for name, value in settings.items()
        if value not in (None, {}, [])
    )


def differing(rows: pd.DataFrame, columns: Iterable[str]) -> set[str]:
    """The names of the settings, in these columns of fingerprints, that the rows do not all share."""
    distinct = (set(rows[column]) for column in columns)
    return {name for own in distinct for name, _ in frozenset.union(*own) - frozenset.intersection(*own)}
