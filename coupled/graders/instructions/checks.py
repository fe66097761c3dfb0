"""The 25 kinds of instruction. Each check takes the reply and the instruction's arguments by name."""

import json
import re
from collections.abc import Callable

from coupled.graders.instructions.prose import count_capital_words, count_sentences, is_in_language

RELATIONS = ("less than", "at least")


def _holds(count: int, relation: str, bound: int) -> bool:
    return count < bound if relation == "less than" else count >= bound


def _parts(text: str, divider: str) -> list[str] | None:
    """The stripped parts between dividers; None if one in the middle is empty."""
    parts = [part.strip() for part in text.split(divider)]
    return [part for part in parts if part] if all(parts[1:-1]) else None


def _has_keywords(text: str, keywords: list[str]) -> bool:
    return all(word.lower() in text.lower() for word in keywords)


def _keyword_frequency(text: str, keyword: str, relation: str, frequency: int) -> bool:
    return _holds(text.lower().count(keyword.strip().lower()), relation, frequency)


def _avoids_words(text: str, forbidden_words: list[str]) -> bool:
    return not any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.I) for word in forbidden_words)


def _letter_frequency(text: str, letter: str, let_relation: str, let_frequency: int) -> bool:
    return _holds(text.lower().count(letter.strip().lower()), let_relation, let_frequency)


def _sentences(text: str, relation: str, num_sentences: int) -> bool:
    return _holds(count_sentences(text), relation, num_sentences)


def _words(text: str, relation: str, num_words: int) -> bool:
    return _holds(len(re.findall(r"\w+", text)), relation, num_words)


def _paragraphs(text: str, num_paragraphs: int) -> bool:
    parts = _parts(text, "***")
    return parts is not None and len(parts) == num_paragraphs


def _paragraph_opens_with(text: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    paragraphs = text.split("\n\n")
    if (
        sum(bool(part.strip()) for part in paragraphs) != num_paragraphs
        or not 0 < nth_paragraph <= num_paragraphs
    ):
        return False
    opening = "".join(paragraphs[nth_paragraph - 1].split()[:1]).lstrip("'").lstrip('"')
    return re.split("[.,?!'\"]", opening)[0].lower() == first_word.lower()


def _placeholders(text: str, num_placeholders: int) -> bool:
    return sum(found.endswith("]") for found in re.findall(r"\[[^\]\n]*\]?", text)) >= num_placeholders


def _postscript(text: str, postscript_marker: str) -> bool:
    pattern = r"\.\s?".join(map(re.escape, postscript_marker.strip().split(".")))
    return bool(re.search(pattern, text, re.I))


def _bullets(text: str, num_bullets: int) -> bool:
    return sum(bool(re.match(r"-|\*(?!\*)", line.lstrip())) for line in text.split("\n")) == num_bullets


def _constrained(text: str) -> bool:
    return any(f"My answer is {word}." in text for word in ("yes", "no", "maybe"))


def _highlights(text: str, num_highlights: int) -> bool:
    spans = re.findall(r"\*([^\n*]*)\*", text) + re.findall(r"\*\*([^\n*]*)\*\*", text)
    return sum(bool(span.strip()) for span in spans) >= num_highlights


def _sections(text: str, section_spliter: str, num_sections: int) -> bool:
    return len(re.findall(rf"{re.escape(section_spliter.strip())}\s?\d+", text)) >= num_sections


def _is_json(text: str) -> bool:
    try:
        json.loads(re.sub(r"\A```(?:json|Json|JSON)?", "", text.strip()).removesuffix("```"))
    except (ValueError, RecursionError):
        return False
    return True


def _has_title(text: str) -> bool:
    titles = (line.partition("<<")[2].rpartition(">>")[0] for line in text.split("\n"))
    return any(title.lstrip("<").rstrip(">").strip() for title in titles)


def _two_responses(text: str) -> bool:
    parts = _parts(text, "******")
    return parts is not None and len(parts) == len(set(parts)) == 2


def _repeats_prompt(text: str, prompt_to_repeat: str) -> bool:
    return text.strip().lower().startswith(prompt_to_repeat.strip().lower())


def _ends_with(text: str, end_phrase: str) -> bool:
    return text.strip().strip('"').lower().endswith(end_phrase.strip().lower())


def _is_quoted(text: str) -> bool:
    text = text.strip()
    return len(text) > 1 and text[0] == text[-1] == '"'


def _capital_words(text: str, capital_relation: str, capital_frequency: int) -> bool:
    return _holds(count_capital_words(text), capital_relation, capital_frequency)


CHECKS: dict[str, Callable[..., bool]] = {
    "keywords:existence": _has_keywords,
    "keywords:frequency": _keyword_frequency,
    "keywords:forbidden_words": _avoids_words,
    "keywords:letter_frequency": _letter_frequency,
    "language:response_language": is_in_language,
    "length_constraints:number_sentences": _sentences,
    "length_constraints:number_paragraphs": _paragraphs,
    "length_constraints:number_words": _words,
    "length_constraints:nth_paragraph_first_word": _paragraph_opens_with,
    "detectable_content:number_placeholders": _placeholders,
    "detectable_content:postscript": _postscript,
    "detectable_format:number_bullet_lists": _bullets,
    "detectable_format:constrained_response": _constrained,
    "detectable_format:number_highlighted_sections": _highlights,
    "detectable_format:multiple_sections": _sections,
    "detectable_format:json_format": _is_json,
    "detectable_format:title": _has_title,
    "combination:two_responses": _two_responses,
    "combination:repeat_prompt": _repeats_prompt,
    "startend:end_checker": _ends_with,
    "startend:quotation": _is_quoted,
    "change_case:capital_word_frequency": _capital_words,
    "change_case:english_capital": lambda text: text.isupper() and is_in_language(text, "en"),
    "change_case:english_lowercase": lambda text: text.islower() and is_in_language(text, "en"),
    "punctuation:no_comma": lambda text: "," not in text,
}
