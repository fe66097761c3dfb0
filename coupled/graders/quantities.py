"""Finds the numbers in a text, each as a whole and with its exact value."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import lru_cache
from unicodedata import normalize

from coupled.graders.statements import tidy, unwrap

MAX_DIGITS = 200
BOLD = "\ue002"  # stands on both sides of bold text

_SMALL = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen
"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL.split())}
_WORDS |= {word: 20 + 10 * n for n, word in enumerate(_TENS.split())}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_PARTS = {
    "half": 2,
    "halve": 2,
    "third": 3,
    "quarter": 4,
    "fourth": 4,
    "fifth": 5,
    "sixth": 6,
    "eighth": 8,
    "tenth": 10,
}
_WORD, _SCALE = "|".join(sorted(_WORDS, key=len, reverse=True)), "|".join(_SCALES)

_DIGITS = r"(?:\d{1,3}(?: \d{3})++(?![\d/-])(?:\.\d++)?|\d++(?:[.,]\d++)*+|\.\d++)"
_NUMBER = re.compile(
    rf"""
    (?=[-–$\d.]|\b[aefmnostz])  # only for speed
    (?P<sign>(?<![\w)%]) (?<![\d)%][ ]) [-–] (?=[$\d.\\])
      | \b(?:negative|(?:(?<=\b(?:is|to|at|be|of)[ ])|(?<!\w[ ]))minus)[ ])?
    (?P<money>\$[ ]?(?P<inner_sign>-)?)?
    (?:
        (?<![A-Za-z\d_^.]) (?<![\^_]\{{) (?:(?P<whole>\d++)(?:[ ]|[ ]and[ ]|-)(?=\d++/\d))?
        (?P<digits>{_DIGITS.replace(" ", "[ ]")})
        (?: [ ]?/[ ]?(?P<under>-?{_DIGITS.replace(" ", "[ ]")})
          | (?:e|(?<=\b10)(?P<ten>\^)\{{?)(?P<e>[-+]?\d++)(?(ten)\}}?)
          | [ ]?[x×*][ ]?10\^[{{(]?(?P<power>[-+]?\d++)[}})]? )?
        (?P<half>[ ]and[ ]a[ ]half\b)?
        (?: (?P<scales>(?:[ ](?:{_SCALE})\b){{1,3}}) | (?P<short>(?:k|m|bn?)\b) )?
      | \b(?P<words>(?:{_WORD}|a(?=[ ](?:{_SCALE})))\b
            (?:(?:[ -]|(?<=[dn])[ ]and[ ])(?:{_WORD}|{_SCALE})\b){{0,20}})
        (?:(?P<words_half>[ ]and[ ]a[ ]half\b) | (?:[ -](?P<part>{"|".join(_PARTS)})s?\b)
          | (?P<point>[ ]point(?:[ ](?:{_WORD})\b){{1,20}}))?
    )
    """,
    re.I | re.X,
)
# What makes a number a mere piece: of a time, a range, a list, a date, a power, a root or a formula.
_PIECE_BEFORE = re.compile(
    r"(?:\d[:/^–,-]|(?:±|\\pm|\+/-?) ?|\\sqrt ?[{(]?|√ ?\(?|\bsqrt\(|\\frac\{|\}\{|π/|\\pi/|\^[({]?-)\Z"
    r"|(?:\\overline\{|\b[nxyz] [-+] )\Z"
)
# Two units in a row, as in "2 hours 30 minutes".
_LARGER_UNIT = re.compile(r"\d (?:hours?|feet|foot),? (?:and )?\Z")
_PIECE_AFTER = re.compile(
    r"[:/–-]\d|,[-–+]\$?\.?\d|\^(?!\{?\\circ)| ?(?:\\pi|π|\\sqrt|√)|\}\{|\.?\\overline"
    r"| hours?,? (?:and )?\d+ min| f[eo]{2}t,? (?:and )?\d+ in"
)
# Only as the whole of what a sentence ends on: "$2 a dozen" and "half of them" are no such numbers.
_IDIOMS = {"a dozen": "twelve", "half a dozen": "six", "half": "one half", "a half": "one half"}
_IDIOM = re.compile(rf"(^|\b(?:answer is:?|answer:|has|have) )({'|'.join(_IDIOMS)})(?=\.?$)", re.I | re.M)
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")


@dataclass(frozen=True)
class Quantity:
    start: int
    end: int
    value: Fraction | None  # None for what cannot be read whole, such as 3:30 or 2^x
    in_words: bool


def clean(text: str) -> str:
    """The text with each number in one plain spelling."""
    text = re.sub(r"(?<=\d)(?:\{,\}|,\\! ?|\\[,; ]|['’_\u00a0\u2009\u202f])(?=\d{3}(?!\d))", ",", text)
    text = re.sub(r"(?<=\d)\{([,.])\}(?=\d)", r"\1", text)
    text = re.sub(r"<<[^<>\n]{0,200}>>", "", text)  # the calculator notes of GSM8K
    text = re.sub(r"\\(?:textbf|mathbf)\{([^{}]{0,80})\}", r"**\1**", text)
    text = re.sub(r"[¼-¾⅐-⅞]", lambda sign: " " + normalize("NFKC", sign[0]), unwrap(text)).replace("⁄", "/")
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda power: "^" + power[0].translate(_SUPERSCRIPTS), text)
    text = re.sub(r"(?<=\d) dollars? and (\d\d?) cents?", lambda cents: f".{int(cents[1]):02} dollars", text)
    text = re.sub(r"(?<=\d)\*\*(?=\d)", "^", text)
    text = re.sub(r"(?<=[a-z])(?:\.\.\.|…) ?(?=[-$\d])", " ", text)
    text = _IDIOM.sub(lambda said: said[1] + _IDIOMS[said[2].lower()], text)
    text = re.sub(r"\\[dtc]?frac", r"\\frac", text)
    text = re.sub(
        r"\\frac ?(?:\{ ?(-?[\d.,]{1,99}) ?\}|(\d)) ?(?:\{ ?(-?[\d.,]{1,99}) ?\}|(\d))", _slash, text
    )
    text = re.sub(r"\\?[$€£¥₹]|\b(?:USD|EUR|GBP|Rs\.?)(?= ?\d)", "$", text)
    text = re.sub(
        r"\$(?! ?-?[\d.])|(?<=\d)\$|\\[,;! ]|\\(?=%)|~(?=\d)", lambda gone: " " * (gone[0] == "\\ "), text
    )
    for command, sign in {"times": "×", "cdot": "×", "div": "÷", "approx": "="}.items():
        text = text.replace(f"\\{command}", sign)
    text = re.sub(r"(?<!\d)\*\*|\*\*(?!\d)|__", BOLD, text.replace("≈", "="))
    text = re.sub(r"(?<![\w)])([*_])([^\s*_][^\n*_]{0,80})(?<! )\1(?!\w)", r"\2", text)
    return tidy(text)


def _slash(fraction: re.Match[str]) -> str:
    mixed = fraction.string[max(fraction.start() - 1, 0) : fraction.start()].isdigit()
    return f"{' ' * mixed}{fraction[1] or fraction[2]}/{fraction[3] or fraction[4]}"


@lru_cache(maxsize=1024)  # a clause is read several times, and a model that loops repeats it
def find_quantities(text: str) -> tuple[Quantity, ...]:
    return tuple(map(_quantity, _NUMBER.finditer(text)))


def _quantity(found: re.Match[str]) -> Quantity:
    text, (start, end) = found.string, found.span()
    piece = _PIECE_BEFORE.search(text, max(start - 14, 0), start) or _PIECE_AFTER.match(text, end)
    if text.startswith((" min", " inch"), end):
        piece = piece or _LARGER_UNIT.search(text, max(start - 14, 0), start)
    return Quantity(start, end, None if piece else _value(found), bool(found["words"]))


def parse_number(text: str) -> Fraction | None:
    """The value of a text that holds one number, such as a target."""
    found = list(find_quantities(clean(text)))
    found = [quantity for quantity in found if not quantity.in_words] or found
    return found[0].value if len(found) == 1 else None


def format_number(value: Fraction) -> str:
    """One spelling for each value: a plain decimal where there is one, else a fraction."""
    if pow(10, value.denominator.bit_length(), value.denominator):
        return str(value)
    with localcontext(prec=10 * MAX_DIGITS):
        return f"{Decimal(value.numerator) / Decimal(value.denominator):f}"


def _value(found: re.Match[str]) -> Fraction | None:
    if len(found[0]) > MAX_DIGITS:
        return None
    value = _from_words(found) if found["words"] else _from_digits(found)
    return -value if value and (found["sign"] or found["inner_sign"]) else value


def _from_digits(found: re.Match[str]) -> Fraction | None:
    value, under = _decimal(found["digits"]), _decimal(found["under"] or "1")
    if found["ten"]:
        value = Fraction(1) if value == 10 else None
    exponent = int(found["e"] or found["power"] or 0)
    if value is None or not under or abs(exponent) > MAX_DIGITS:
        return None
    value = (
        value / under * Fraction(10) ** exponent + int(found["whole"] or 0) + Fraction(bool(found["half"]), 2)
    )
    if found["money"] and found["short"]:  # "$5k"; with no currency the letter is a unit
        value *= {"k": 10**3, "m": 10**6}.get(found["short"].lower(), 10**9)
    return value * math.prod(_SCALES.get(word, 1) for word in (found["scales"] or "").casefold().split())


def _decimal(digits: str) -> Fraction | None:
    if re.fullmatch(r"-?(?:\d*|[1-9]\d{0,2}(?:[, ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?", digits):
        return Fraction(re.sub("[, ]", "", digits))
    if re.fullmatch(r"-?(?:\d+|\d{1,3}(?:\.\d{3})+),\d\d?|-?0,\d+|\d{1,3}(?:\.\d{3}){2,}", digits):  # 1.234,5
        return Fraction(digits.replace(".", "").replace(",", "."))
    return None


def _from_words(found: re.Match[str]) -> Fraction | None:
    total, group = 0, 0
    for word in re.findall(r"\w+", found["words"].casefold()):
        if word == "hundred":
            group *= 100
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        elif word != "and":
            number = _WORDS.get(word, 1)
            if group % (10 if number < 10 else 100) or 10 <= group % 100 < 20:  # "two three" is no number
                return None
            group += number
    value = Fraction(total + group) + Fraction(bool(found["words_half"]), 2)
    if found["point"]:
        value += Fraction(
            "0." + "".join(str(_WORDS.get(word, "")) for word in found["point"].lower().split()) + "0"
        )
    return value / _PARTS.get((found["part"] or "").lower(), 1)
