import pandas as pd
import pytest

from coupled import compare
from coupled.analysis.compare.views import ReportOptions, make_views
from coupled.store.rows import normalize
from tests.fixtures.choices import choice_rows


@pytest.mark.parametrize("skills", [(0, 1, 2), (1, 0, 2), (2, 1, 0)])
def test_a_turned_pair_is_what_compare_gives_in_that_order(skills):
    rows = choice_rows(dict(zip("abc", skills, strict=True)))
    pairs = make_views(rows, ReportOptions())[0].main.pairs
    fields = ["score_a", "score_b", "diff", "ci_low", "ci_high", "flips_up", "flips_down", "se", "saved", "p"]
    assert len(pairs) == 3 and (pairs["diff"] > 0).all()
    for _, row in pairs.iterrows():
        expected = compare(rows, baseline=row["b"]).set_index("a").loc[row["a"]]
        assert row[fields].tolist() == pytest.approx(expected[fields].tolist())


def test_modes_share_a_view_and_sampling_settings_do_not():
    rows = pd.concat([choice_rows(modes=("greedy", "independent", "coupled")), choice_rows(sampling="T=2")])
    views = make_views(normalize(rows), ReportOptions())
    assert {view.title: [result.mode for result in view.results] for view in views} == {
        "quiz, T=1": ["coupled", "independent", "greedy"],
        "quiz, T=2": ["coupled", "greedy"],
    }


def test_a_view_leads_with_a_mode_that_has_every_model():
    rows = choice_rows(modes=("coupled", "independent"))
    with pytest.warns(UserWarning, match="only big"):
        (view,) = make_views(rows[(rows["mode"] != "coupled") | (rows["model"] == "big")], ReportOptions())
    assert view.main.mode == "independent"
