import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coupled.files.json_text import read_json, read_jsonl
from coupled.records.errors import Note, UserError

values = st.recursive(
    st.text() | st.integers() | st.none(), lambda inner: st.lists(inner, max_size=3), max_leaves=4
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    st.lists(st.fixed_dictionaries({"some key": values}), min_size=1, max_size=3),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]),
    st.sampled_from(["\n", "\r\n", "\n\n", "\n\ufeff"]),
)
def test_jsonl_keeps_every_character(tmp_path_factory, records, encoding, end):
    path = tmp_path_factory.getbasetemp() / "records.jsonl"
    path.write_bytes(end.join(json.dumps(r, ensure_ascii=False) for r in records).encode(encoding))
    assert read_jsonl(path) == records


def test_half_a_character_is_replaced_and_a_whole_one_kept(tmp_path):
    (tmp_path / "cut.json").write_text(r'["\ud83d\ude00 \ud83d"]')
    with pytest.warns(Note, match="lone surrogates"):
        assert read_json(tmp_path / "cut.json") == ["😀 \ufffd"]


def test_a_second_value_is_not_dropped(tmp_path):
    (tmp_path / "two.json").write_text("{}\n{}")
    with pytest.raises(UserError, match="holds 2"):
        read_json(tmp_path / "two.json")
