"""How many responses keep their text when the batch changes, on a real model.

python -m benchmarks.repeats [--dtype bfloat16] [--quantization bnb8]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
import yaml

from benchmarks.timing import machine, print_table
from coupled.engines.native.engine import NativeEngine
from coupled.engines.native.weights import load_model
from coupled.records.generation import Draw, EngineOptions, Request, Variant
from coupled.records.sampling import Sampling
from coupled.tasks.formats import PromptSpec
from coupled.tasks.spec import DatasetSpec
from coupled.tasks.task import load_task

SEEDS, TOKENS = 5, 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--quantization", default="none")
    parser.add_argument("--questions", type=int, default=20)
    args = parser.parse_args()
    demo = yaml.safe_load((Path(__file__).parents[1] / "conf/dataset/demo.yaml").read_text())
    task = load_task(DatasetSpec(**demo, limit=args.questions))
    [layout] = task.formats(PromptSpec())
    draws = tuple(Draw(Sampling(max_new_tokens=TOKENS), "", seed) for seed in range(SEEDS))
    requests = [Request(question.id, task.render(question, layout), draws) for question in task.questions]
    variant = Variant("smollm/135m", "HuggingFaceTB/SmolLM2-135M-Instruct", quantization=args.quantization)
    engine = NativeEngine(variant, EngineOptions(args.dtype))

    def texts(*calls: list[Request]) -> dict[tuple[str, int], str]:
        return {
            (call[index].question_id, call[index].draws[draw].seed): response.text
            for call in calls
            for index, draw, response in engine.generate(call)
        }

    together = texts(requests)
    others = {
        "The questions in two halves, the last first": texts(requests[::-2], requests[-2::-2]),
        "One seed at a time": texts(*([replace(r, draws=(draw,)) for r in requests] for draw in draws)),
    }
    engine.limits = engine.limits._replace(rows=7)
    others["7 rows at most"] = texts(requests)
    rows = [[name, f"{len(together.items() & it.items())} of {len(it)}"] for name, it in others.items()]

    greedy = [replace(r, draws=(Draw(Sampling(0, max_new_tokens=TOKENS), "", 0),)) for r in requests[:10]]
    stock, same = load_model(variant, engine.options), 0
    for index, _, response in engine.generate(greedy):
        [(prompt, _)] = engine.chat.encode([("", greedy[index].prompt, TOKENS)])
        ids = torch.tensor([prompt.tolist()], device=stock.device)
        made = stock.generate(
            ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=TOKENS
        )
        same += made[0, len(prompt) :].tolist() == response.token_ids
    rows.append(["Greedy, against `generate`", f"{same} of {len(greedy)}"])
    print(f"Responses of up to {TOKENS} tokens, in {args.dtype}, against one batch. {machine()}.\n")
    print_table(["Change", "Same text"], rows)


if __name__ == "__main__":
    main()
