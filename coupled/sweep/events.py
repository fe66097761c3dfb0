"""What a sweep reports as it goes. It prints nothing itself."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class Progress:
    """Comes when a phase starts, every half second while it runs, and once when it is `over`."""

    phase: str
    samples: int
    jobs: int
    saved: int = 0  # counts only what is safely in the store
    jobs_ended: int = 0
    over: bool = False


@dataclass(frozen=True)
class Noted:
    text: str


@dataclass(frozen=True)
class Failure:
    job: str
    reason: str
    log: Path | None = None


@dataclass(frozen=True)
class SweepResult:
    """Also comes as an event, before the wait for wandb."""

    folder: Path
    rows: pd.DataFrame  # of this sweep's runs and questions only; the study may hold more
    failures: list[Failure]
    typed: list[str]  # the datasets that are one typed prompt; with any, the rows have their text


@dataclass(frozen=True)
class Mirrored:
    message: str


Event = Progress | Noted | Failure | SweepResult | Mirrored
Listener = Callable[[Event], None]  # may be called from another thread
