from string import ascii_letters

from coupled.engines.labels import Spellings
from coupled.graders import choice
from coupled.records.digest import digest
from coupled.sampling.keys import Piece
from coupled.tasks.formats import ENUMERATORS

# Never edit an entry. If one-token replies are now read otherwise, raise ONE_TOKEN_RULES and add one.
READINGS = {1: "95e4b0ea009ade9d"}

OPTIONS = [
    (),
    ("iron", "Mars", "New York", "the moon"),
    ("3", "1", "0.5", "-2"),
    ("Yes", "No"),
    ("True", "False"),
    ("B", "A", "I", "II", "None", "x", "beta", "same", "same", "$"),
]
WORDS = [*ascii_letters[:11], *"xX0123456789", "10", "11", "II", "ii", "III", "IV", "iv", "V", "IX", "05"]
WORDS += [*"ABCDEFGHIJK!@#$%^&*)(αβγδεζηθικΑΒ", "VI", "VII", "VIII", "alpha", "Beta", "gamma", "None", "same"]
WORDS += [
    "iron",
    "Iron",
    "IRON",
    "Mars",
    "mars",
    "NewYork",
    "moon",
    "Yes",
    "yes",
    "No",
    "no",
    "True",
    "false",
]
BEFORE = [" ", "  ", "\n", "\t", " (", " [", " **", "**", "####", "#### ", *"([{<\"'`$\\*_-.,:=>/#“"]
AFTER = [" ", "\n", "\n\n", ").", "**", *".,:;!?)]}>\"'`$*_-/%+"]
DRESS = ["{}", "({})", "[{}]", "**{}**", "${}$", "'{}'"]


def test_one_token_replies_are_read_as_the_stored_exact_runs_assume():
    texts = [form.format(word) for word in WORDS for form in DRESS]
    texts += [mark + word for word in WORDS for mark in BEFORE] + [w + mark for w in WORDS for mark in AFTER]
    texts = sorted(set(texts))
    spellings = Spellings([Piece("text", text.encode()) for text in texts], "m")
    read = [
        sorted(spellings.of(ENUMERATORS[name][: len(options) or 4], options).items())
        for name in ("capitals", "lowercase", "numbers", "roman", "keyboard", "greek")
        for options in OPTIONS
    ]
    assert min(map(len, read)) > 20
    assert digest(read) == READINGS[choice.ONE_TOKEN_RULES]
