"""The ways in which a run gets its results. A mode is its name, so it is stored and compared as text."""

from enum import StrEnum


class Mode(StrEnum):
    COUPLED = "coupled"
    INDEPENDENT = "independent"
    GREEDY = "greedy"
    EXACT = "exact"  # no text: the probability of each option


SAMPLED = (Mode.COUPLED, Mode.INDEPENDENT)  # the modes that have seeds
