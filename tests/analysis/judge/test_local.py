import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import coupled
from coupled.analysis.judge.local import LocalJudge
from coupled.analysis.judge.protocol import JudgeCall
from coupled.cli.analyze import main as cli
from coupled.graders.verdict import parse_verdict
from coupled.records.errors import UserError
from coupled.store.folder import Store
from tests.fixtures.checkpoints import TEMPLATE, byte_tokenizer
from tests.fixtures.judge_server import by_rank, open_ended

pytestmark = pytest.mark.filterwarnings("ignore::coupled.records.errors.Note")


def test_the_verdict_is_the_letter_that_transformers_finds_likeliest(tiny_llama, tmp_path):
    judge = LocalJudge(str(tiny_llama), "Be fair.", Store(tmp_path))
    calls = [JudgeCall("Why?", "x" * n, "because " * n) for n in range(12, 0, -1)]
    verdicts = {index: parse_verdict(answer.text) for index, answer in judge.answer(calls)}

    tokenizer = AutoTokenizer.from_pretrained(tiny_llama)
    model = AutoModelForCausalLM.from_pretrained(tiny_llama)
    letters = [tokenizer.decode([token]).strip().upper() for token in range(len(tokenizer))]
    for index, call in enumerate(calls):
        turns = [{"role": "user", "content": judge.prompt(call)}]
        ids = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
        with torch.no_grad():
            chances = model(**ids).logits[0, -1].softmax(0).numpy()
        best = max("ABC", key=lambda letter: chances[[own == letter for own in letters]].sum())
        assert verdicts[index] == best.replace("C", "tie")
    assert len(set(verdicts.values())) > 1


def test_a_pair_beyond_the_context_is_missing_and_the_rest_are_judged(tiny_llama, tmp_path, capsys):
    def say(run, question):
        return "z" * 5000 if run.model == "big" and question.target == "0" else by_rank(run, question)

    open_ended(tmp_path, say, models=("big", "small"))
    assert cli.run(["judge", str(tmp_path), "--local", str(tiny_llama)]) == 0
    assert "6 of 8 calls gave a verdict. Missing: 2 too long for the judge." in capsys.readouterr().out
    assert coupled.rank(coupled.load(tmp_path))["battles"].tolist() == [3, 3]


def test_new_weights_in_the_same_folder_are_a_new_judge(make_checkpoint, tmp_path):
    store = Store(tmp_path / "study")
    folders = (make_checkpoint(tmp_path / "judge", seed=seed) for seed in (0, 1))
    assert len({LocalJudge(str(folder), "Be fair.", store).version for folder in folders}) == 2


def test_a_model_that_must_think_first_is_refused(make_checkpoint, tmp_path):
    folder = make_checkpoint(tmp_path / "judge", tokenizer=byte_tokenizer(template=TEMPLATE + "<think>"))
    judge = LocalJudge(str(folder), "Be fair.", Store(tmp_path / "study"))
    with pytest.raises(UserError, match="always thinks"):
        list(judge.answer([JudgeCall("Why?", "a", "b")]))
