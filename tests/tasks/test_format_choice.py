from collections import Counter
from itertools import combinations

import pytest

from coupled.records.errors import Note, UserError
from coupled.tasks.format_choice import choose_formats
from coupled.tasks.formats import PromptFormat, PromptSpec

LEVELS = {"template": 9, "enumerator": 6, "separator": 7, "order": 7}


def choose(kind="choice", options=4, **settings):
    default = PromptFormat("verbatim" if kind == "open" else "bare")
    return choose_formats(PromptSpec(**settings), default, kind, options, "quiz")


@pytest.mark.parametrize("size", [5, 12, 50, 200])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_sample_uses_the_levels_of_each_axis_equally(size, seed):
    formats = choose(sample=size, sample_seed=seed)
    assert len({fmt.name for fmt in formats}) == size
    for axis, levels in LEVELS.items():
        counts = Counter(getattr(fmt, axis) for fmt in formats)
        assert len(counts) == min(levels, size) and max(counts.values()) - min(counts.values()) <= 1


def test_no_axis_shadows_another():
    formats = choose(sample=18)
    for a, b in combinations(LEVELS, 2):
        assert len({(getattr(fmt, a), getattr(fmt, b)) for fmt in formats}) >= 16


def test_a_sample_is_seeded_and_lies_inside_a_larger_one():
    assert choose(sample=12) == choose(sample=30)[:12] != choose(sample=12, sample_seed=1)


def test_an_axis_that_is_set_stays_fixed_and_labels_suffice():
    formats = choose(sample=20, separator="comma", options=12)
    assert {fmt.separator for fmt in formats} == {"comma"}
    assert "keyboard" not in {fmt.enumerator for fmt in formats}


def test_vary_names_the_axes_and_equal_prompts_count_once():
    with pytest.warns(Note, match="only 4 format"):
        formats = choose(sample=6, shots=2, vary=["shots", "shot_set"])
    assert {fmt.name for fmt in formats} == {"bare", "bare+2shot", "bare+2shot+set1", "bare+2shot+set2"}


def test_a_sample_keeps_to_templates_with_replies_of_one_length():
    formats = choose("number", sample=4, template="cot", vary=["template"])
    assert {fmt.template for fmt in formats} == {"cot", "cot_first", "cot_tutor", "cot_brief"}


def test_an_axis_that_cannot_show_is_reset_with_a_note():
    with pytest.warns(Note, match="prompt.enumerator cannot change"):
        assert choose("number", enumerator="greek") == choose("number")
    with pytest.warns(Note, match="prompt.template and prompt.shots cannot change"):
        assert choose("open", template="cot", shots=5) == [PromptFormat("verbatim")]


def test_axes_give_the_format_back():
    (fmt,) = choose(template="{question}: {choices}", enumerator="greek", shots=2, system="Be brief.")
    assert PromptFormat.from_axes({axis: str(value) for axis, value in fmt.axes().items()}) == fmt


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"template": "bear"}, "Use one of: bare, plain"),
        ({"template": "{question}"}, "has no {choices}"),
        ({"enumerator": "Greek"}, "prompt.enumerator cannot be 'Greek'"),
        ({"shots": -1}, "prompt.shots is -1"),
        ({"sample": 0}, "prompt.sample is 0"),
        ({"vary": ["order"]}, "needs prompt.sample"),
        ({"sample": 2, "vary": ["shot_set"]}, "needs prompt.shots above 0"),
        ({"sample": 2, "vary": ["order"], "order": "reversed"}, "also in prompt.vary"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(UserError, match=cause):
        choose(**settings)
