"""The settings of a dataset: the schema of conf/dataset."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Columns:
    """Which column holds what. None is guessed from the names, and "" means that there is none."""

    question: str | None = None
    passage: str | None = None
    options: Any = None  # one column that holds a list, or a list of columns
    target: str | None = None
    subject: str | None = None
    solution: str | None = None  # the working that a few-shot example shows
    test: str | None = None  # for the code grader
    entry_point: str | None = None


@dataclass
class DatasetSpec:
    name: str | None = None  # None: named after the source
    path: str | None = None  # a local file or folder, in place of the hub copy
    hub: str | None = None
    config: str | None = None
    revision: str | None = None
    split: str = "test"  # or several, joined by +
    text: str | None = None  # one typed prompt, in place of a source
    columns: Columns = field(default_factory=Columns)
    target_format: str = "auto"  # how the target names an option: letter, text, from0 or from1
    subjects: Any = None  # a name or a list of names
    limit: int | None = None
    grader: Any = "auto"  # a name, or a mapping of `name` and the grader's settings
    max_new_tokens: int = 512
    template: str | None = None  # the default of prompt.template
    shots: int = 0  # the default of prompt.shots
    shots_split: str = "train"
    shots_path: str | None = None
