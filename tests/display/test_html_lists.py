from coupled.display.blocks import Entries, Entry, Panel
from coupled.display.html_lists import LONGEST_TEXT, pack_lists, to_json


def entries(count, text):
    return Entries("list", [Entry(str(n), "Why?", panels=[Panel("m", text(n))]) for n in range(count)])


def test_lists_share_a_budget_of_bytes_and_say_what_they_dropped():
    short, long = entries(3, str), entries(500, lambda n: f"{n} " + "<é" * 100)
    packed = pack_lists([long, short], budget=50_000)
    assert len(packed[short]["entries"]) == 3
    assert len(packed[long]["entries"]) < packed[long]["total"] == 500
    assert 49_000 < len(to_json(list(packed.values())).encode()) < 51_500


def test_a_text_is_stored_once_and_a_long_one_keeps_its_ends():
    block = entries(50, lambda _: "First" + "x" * 1_000_000 + "so 42.")
    (text,) = [text for text in pack_lists([block])[block]["texts"] if text.startswith("First")]
    assert text.endswith("so 42.") and "992,011 characters left out" in text
    assert len(text) < LONGEST_TEXT + 50
