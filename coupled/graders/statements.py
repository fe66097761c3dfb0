"""What the choice and number graders share: which part of a reply counts, and which statement wins.

A reply may state several answers. Each statement has a rank, and a later one replaces an earlier one
of the same or a lower rank, or of any rank just after the reply has corrected itself. Every pattern
reads a bounded stretch of text, so time is linear in the length of the reply.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T")
REACH = 200  # characters read on either side of a cue
BOX = "\ue000"  # stands for "\boxed{" once the markup is gone
END_BOX = "\ue001"

_ADVERB = (
    r"(?:therefore|thus|hence|then|clearly|definitely|probably|(?:most )?likely|indeed|actually|still|simply"
    r"|just|obviously|certainly|approximately|about|roughly|exactly|around|also|really|in fact|of course)"
)
IS = (
    rf"(?:,? {_ADVERB},?)? ?(?:\b(?:is|are|was|remains|equals|becomes|comes (?:out )?to"
    rf"|(?:should|must|would|will|has to|seems to|appears to)(?: {_ADVERB})? be)\b|'s\b|'d be\b)"
    rf"(?:,? {_ADVERB}\b,?){{0,2}}"
)
# "The answer is", "Final answer:", "####" and their kin, up to where the answer starts.
ANSWER_CUE = (
    r"(?:\b(?:answers?|ans)\b(?: (?:choice|option|letter))?"
    r"(?: (?:here|now|overall|again)| (?:to|for|from|among|of|in|based on|that) [^\n.:=]{1,80}?"
    r"| \([^\n()]{1,30}\))?"
    rf"(?:{IS} ?:?|[\"']? ?(?::|=|->|=>|→|⇒|[-–—](?= )|(?=\n)))"
    r"|\b(?:antwort|réponse|respuesta|resposta|risposta|antwoord|ответ)"
    r"(?: (?:correcte|correcta|correta|final))?"
    r"(?: (?:ist|lautet|est|es|é|è|is)(?: la)?\b ?:?| ?:)"
    r"|\bans\.|(?:答案|答え|정답)(?:是|为|は|은)? ?:?|<answer>|(?<!#)####(?!#))"
)
SENTENCE_END = re.compile(r"[.!?](?<!\b(?:Mr|Ms|Dr|vs)\.)(?<!\bMrs\.)[\"')]?(?=\s|$)(?! =)|[\n。]")

_CORRECTION = re.compile(
    r"\b(?:actually,|wait\b|sorry\b|oops\b|correction\b|corrected\b|i meant?\b|no[,:] |scratch that|my bad"
    r"|on (?:second thought|reflection)|my (?:mistake|error)|i (?:was wrong|mis[a-z]+|apologi[sz]e)"
    r"|i made an? (?:\w+ )?(?:mistake|error)|(?:that|this)(?: is|'s| was) (?:wrong|incorrect|not right)"
    r"|chang(?:e|ing) (?:my|that|it)\b|reconsider|let me re-?(?:calc|count|do|think|comp|eval|vis|read))",
    re.I,
)
_NOT_MEANT = re.compile(
    r"(?:\b(?:if|whether|unless|(?<!\bi )(?:suppose|assume)|supposing|assuming|were)(?: that)?"
    r"|\b(?:not|n't|never) (?:think|believe|say|mean|sure|claim|conclude)(?: that)?|n't (?:think|believe|say)"
    r"|\b(?<!\bi )(?:might|may|could|would|often|people|students|some|many) "
    r"(?:think|say|assume|guess|believe|argue)(?: that)?"
    r"|\b(?:tempt\w+ to \w+|thought|assumed|guessed)(?: that)?)"
    r"(?: (?:the|my|our|an?|correct|right|final|best|option|choice|it))* ?\(?\Z"
    r"|(?<!\bis )\b(?:wrong|incorrect|tempting|mistaken|previous|earlier|other|worst) \Z",
    re.I,
)
_NEXT_QUESTION = re.compile(
    r"^[ #*]{0,8}(?:(?:next |new )?(?:question|problem|q|exercise)(?: ?#?\d{1,3})?|user|human)\*{0,2}:"
    r"|^### Instruction:|\[Question\]|"
    r"(?P<weak>(?<=[.!]) ?(?-i:Question|Human|User):|^Example(?: \d{1,3})?:(?= \w))"
    r"|^The following are multiple.choice|<\|(?:im_start|endoftext|start_header_id)\|>",
    re.I | re.M,
)
# A cue, or a single line that opens with a label or a number.
_ANSWERS = re.compile(rf"{ANSWER_CUE}|\\boxed|\A\W{{0,9}}[\w,]{{1,9}}(?:[.)*][^\n]*)?\Z", re.I)
_HEADING = re.compile(r"^ ?(#{2,6}) +(\S[^\n]*)", re.M)
_OPTION_TITLE = re.compile(r"\W{0,2}(?:(?i:option|choice) \(?[A-Z]\b|\(?[A-Za-z][.):](?: |\W*$)|[A-Z]\W*$)")
_ASKS = re.compile(
    r"\?|\b(?:what|which|who|how|find|compute|calculate|solve|determine|evaluate|simplify|write|give|prove)\b"
    r"|\n\W*(?:answer|solution|options|choices|a)\W{0,2}[:.)]",
    re.I,
)
_OTHER_CASE = re.compile(
    r"(?:^|[.!?] )\(?(?:(?:however|but|note(?: that)?)[,:]? )?(?:if|had|otherwise|without)\b"
    r"(?:[^.!?\n]|\.\d)*\bwould\b[^.!?\n]*\Z",
    re.I | re.M,
)
_INTRODUCTION = re.compile(
    r":\W*$|\b(?:let's|let me|let us|sure|okay|here|we need|to solve|step)\b|^\W*$", re.I
)
_WRAPPER = re.compile(
    r"\\(?:text(?:bf|it|rm|tt|sf|normal)?|math(?:bf|rm|it|sf|tt)|bm|boldsymbol|mbox|emph|underline) ?"
    r"\{((?:[^{}]|\{[^{}]{0,80}\}){0,400})\}"
)
_BOX = re.compile(r"\\?\b(?:boxed|fbox) ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]{0,80}\}){0,200}\}){0,400})\}")
_OR_BOXES = re.compile(f"{BOX}([^{BOX}]*){END_BOX},? or {BOX}([^{BOX}]*){END_BOX}\\Z")
_NOISE = re.compile(
    r"\\[()\[\]]|\\(?:left|right|displaystyle|quad)\b|`|\r|\u200b"
    r"|</?(?:b|i|u|em|strong|p|s|span|response|output|solution)>|<\|\w{1,30}\|>"
)
_PLAIN_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "’‘“”−\t\u00a0\u3000\u2028\ue000\ue001", "''\"\"-   \n  "
)


class Rank(IntEnum):
    HINTED = 1  # "so it is C"
    SHOWN = 2  # the answer opens the reply, or stands alone on its last line
    STATED = 3  # "The answer is C"


@dataclass(frozen=True)
class Statement(Generic[T]):
    start: int
    rank: Rank
    value: T | None  # None commits to no single answer, as "A or B" does


def settle(text: str, statements: Iterable[Statement[T]]) -> Statement[T] | None:
    """The statement that the reply stands by at its end."""
    held: Statement[T] | None = None
    for new in sorted(statements, key=lambda statement: (statement.start, statement.rank)):
        if held is None or new.rank >= held.rank:
            held = new
        elif new.value is not None and corrects(text, held.start, new.start):
            held = Statement(new.start, held.rank, new.value)
    return held


def last_stated(text: str, stated: Iterable[Statement[T]]) -> list[Statement[T]]:
    """Of statements given last first, the last one that is not about another case.

    "If he were older, the answer would be 9" counts only in a reply that states nothing else.
    """
    latest = []
    for statement in islice(stated, 5):
        if not _OTHER_CASE.search(text, max(statement.start - REACH, 0), statement.start):
            return [statement]
        latest.append(statement)
    return latest[:1]


def corrects(text: str, since: int, until: int) -> bool:
    """Whether the reply takes something back shortly before `until`."""
    return bool(_CORRECTION.search(text, max(since, until - REACH), until))


def is_meant(text: str, start: int, end: int) -> bool:
    """False for a statement that is supposed, denied or asked: "if the answer is A", "is it A?"."""
    return not _NOT_MEANT.search(text, max(start - 60, 0), start) and not text.startswith("?", end)


def is_alternative(text: str, start: int) -> bool:
    """Whether the box at `start` is the second in "\\boxed{1} or \\boxed{2}", with another content."""
    found = _OR_BOXES.search(text, max(start - REACH, 0), text.find(END_BOX, start, start + REACH) + 1)
    return bool(found and found[1] != found[2])


def sentence_from(text: str, start: int) -> str:
    """The rest of the sentence, with the mark that ends it."""
    end = SENTENCE_END.search(text, start, start + 2 * REACH)
    return text[start : end.end() if end else start + 2 * REACH]


def own_part(text: str, question: str, states_answer: Callable[[str], bool]) -> tuple[str, bool]:
    """The reply up to where it runs on into a question of its own, and whether it does.

    A heading such as "Question:" is no such place when it only restates the question that was asked, or
    opens a remark within the working.
    """
    restated = False
    for heading in islice(_NEXT_QUESTION.finditer(text), 4):
        before, after = text[: heading.start()].rstrip(), text[heading.end() : heading.end() + REACH]
        answered = bool(_ANSWERS.search(plain_headings(before)))
        if _is_remark(heading, answered):
            continue
        if answered and states_answer(before):
            return before, True
        if heading["weak"]:  # ends only a reply that has answered
            continue
        introduced = len(before) < 2 * REACH and _INTRODUCTION.search(before) and not states_answer(before)
        if restated or not (introduced or _echoes(after, question)):
            return before, True
        restated = True
    return text, False


def _is_remark(heading: re.Match[str], answered: bool) -> bool:
    """As in "Problem: that leaves 2 over" and "Question: does 6 fit? No", after which the working goes on."""
    after = heading.string[heading.end() : heading.end() + 5 * REACH].lstrip("* ")
    line, _, below = after.partition("\n")
    if not re.fullmatch(r"(?i)\W*(?:question|problem)\W*", heading[0]) or not line:
        return False
    refers_back = re.match(r"(?i)(?:that|this|these|it|we|our|i)\b", line)
    if re.match(r"[^?\n]*\?\W*(?:Yes|No)\b[^\w\n]*\w", after):
        return not answered
    asks = _ASKS.search(line) or _ASKS.search(f"\n{below.lstrip()}".partition("\n\n")[0])
    return bool(
        below.strip() and not asks and (refers_back or not answered and "problem" in heading[0].lower())
    )


def plain_headings(text: str) -> str:
    """The text with no Markdown heading that could pass for GSM8K's "#### 18", or for a chosen option."""
    headings = list(_HEADING.finditer(text)) if "##" in text else []
    if not headings:
        return text
    end = len(text.rstrip())
    titles = {heading[2].strip() for heading in headings if heading.end() < end}  # those with text below
    options = {title for title in titles if _OPTION_TITLE.match(title)}
    numbers = {title for title in titles if not re.search(r"[^\W\d]", title)}
    several_numbers = len(numbers) > 1 and not _CORRECTION.search(text)
    structured = len(titles) > 1 or re.search(r"(?i)\banswer|\\boxed", text[: headings[0].start()])

    def replace(heading: re.Match[str]) -> str:
        title, heads = heading[2].strip(), heading.end() < end
        words = len(title.split()) if re.search(r"[^\W\d]{2}", title) else 0
        # The options are gone through one by one. A last line that repeats one, or is a bare label, picks it.
        picks = not heads and (title in options or words < 2)
        if _OPTION_TITLE.match(title) and len(options) > heads and not picks:
            return f"§ {title}"
        is_title = several_numbers if title in numbers else words > 2 or words and structured
        return f"### {title}" if heading[1] == "####" and heads and is_title else heading[0]

    return _HEADING.sub(replace, text)


def _echoes(asked: str, question: str) -> bool:
    """Whether the first line of `asked` is the question again, or its gist with no new number."""
    words = re.findall(r"[^\W\d]{4,}|\d+", asked.lower().lstrip("*\n ").partition("\n")[0])
    new = set(words) - set(re.findall(r"[^\W\d]{4,}|\d+", question.lower()))
    opening = question.strip()[:40]
    gist = len(words) > 2 and 4 * len(new) <= len(words) and not any(map(str.isdigit, new))
    return gist or bool(opening and opening in asked)


def unwrap(text: str) -> str:
    """The text without LaTeX and HTML wrappers, with single spaces, and with each box marked."""
    text = text.translate(_PLAIN_FORMS).replace("</answer>", "\n")
    for _ in range(2):
        text = _WRAPPER.sub(r"\1", text)
    text = re.sub(r"\\boxed ([^\s{$]{1,40})", r"\\boxed{\1}", text)
    text = _NOISE.sub("", _BOX.sub(rf"{BOX}\1{END_BOX}", text))
    return tidy(text)


def tidy(text: str) -> str:
    return "\n".join(filter(None, (re.sub(" +", " ", line).strip(" ") for line in text.split("\n"))))
