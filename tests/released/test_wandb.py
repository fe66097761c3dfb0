"""Groups as commit b1ac109 uploaded them, read by the real client from the stand-in server."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import coupled
from tests.released.stored import BASELINE, FAILED_GATE, FAILED_GROUP, GROUP

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_a_group_gives_the_folders_rows_and_verdict(released_wandb, analyze):
    assert_frame_equal(coupled.load(GROUP, text=True), coupled.load("study", text=True), check_like=True)

    options = [
        "--where",
        "dataset=demo",
        "--where",
        "mode=coupled",
        "--baseline",
        BASELINE,
        "--margin",
        "0.9",
    ]
    pulled, stored = (analyze("gate", source, *options) for source in (GROUP, "study"))
    assert (pulled.status, pulled.out) == (0, stored.out), pulled.err


def test_a_group_with_a_failed_job_gives_the_rows_that_it_has(released_wandb, released):
    assert [run.name for run in released_wandb.runs.values() if run.state == "failed"] == ["broken"]
    columns = list(pd.read_csv("failed.csv"))  # newer ones say what is missing, of which a group knows less
    pulled, stored = (coupled.load(source, text=True).filter(columns) for source in (FAILED_GROUP, "failed"))
    assert len(pulled) == 24
    assert_frame_equal(pulled, stored)


def test_a_failed_job_stops_the_gate_on_the_folder_and_on_the_group(released_wandb, analyze):
    for source in ("failed", FAILED_GROUP):
        outcome = analyze("gate", source, *FAILED_GATE)
        assert outcome.status == 2 and "broken" in outcome.err
