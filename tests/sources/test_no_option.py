import pandas as pd

from coupled.records.errors import collect_notes
from coupled.sources.pooling import note_no_option
from coupled.store.rows import normalize


def notes_on(mode, **shares):
    records = [
        {"model": model, "dataset": "quiz", "question_id": question, "format": shown, "mode": mode}
        | {"score": (1 - share) / 2, "extra.no_option": share}
        for model, share in shares.items()
        for question in "xyz"
        for shown in ("bare", "default")
    ]
    with collect_notes() as notes:
        note_no_option(normalize(pd.DataFrame(records)))
    return notes


def test_exact_scores_that_are_mostly_on_no_option_get_one_note():
    [text] = notes_on("exact", a=0.99, b=0.99, c=0.3)
    assert "no option for a on quiz (up to 99%), b on quiz (up to 99%). " in text
    assert notes_on("exact", a=0.3, b=0.05) == notes_on("coupled", a=0.99) == []
