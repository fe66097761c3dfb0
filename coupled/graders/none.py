"""Gives no score: for open-ended prompts, whose replies a judge compares."""

from coupled.graders.kind import GraderKind, RuleGrader
from coupled.graders.protocol import Grade

NONE = GraderKind(
    name="none",
    version=1,
    make=lambda version: RuleGrader(version, lambda reply, text: Grade(None, None)),
    roles=(),
    takes_options=True,
    templates="open",
    answers="none",
)
