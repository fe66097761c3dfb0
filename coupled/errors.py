"""The released names of the error and the warning, which users' handlers and filters refer to."""

from coupled.records.errors import Note, UserError

__all__ = ["Note", "UserError"]
