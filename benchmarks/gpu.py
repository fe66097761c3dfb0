"""Checks the GPU path against the plain one, and times it against `generate`, on a random Llama.

python -m benchmarks.gpu [--shape 1b|8b]

It needs only torch, transformers and triton, and downloads nothing. It exits 1 if the tokens differ,
a kernel falls back, or a step takes more than one host sync. The target for speed is 3 times `generate`.
"""

import argparse
import sys
import warnings
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from benchmarks.timing import print_table, seconds
from coupled.engine.choose import choose_runner
from coupled.engine.engine import GPU_LIMITS
from coupled.engine.records import Draw, EngineOptions
from coupled.engine.rows import Endings
from coupled.engine.stock import StockRunner
from coupled.engine.work import Runner, Work
from coupled.errors import collect_notes
from coupled.sampling import plain
from coupled.sampling.keys import Piece, token_keys
from coupled.sampling.sampler import Sampler
from coupled.sampling.settings import Sampling

FIELDS = "vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads"
SHAPES = {
    "tiny": (500, 64, 128, 2, 4, 2),
    "1b": (128_256, 2048, 8192, 16, 32, 8),
    "8b": (128_256, 4096, 14_336, 32, 32, 8),
}
SEEDS = 10


class Trial:
    def __init__(self, shape: str, device: str, dtype: torch.dtype, questions: int, new: int) -> None:
        torch.manual_seed(0)
        config = LlamaConfig(**dict(zip(FIELDS.split(), SHAPES[shape], strict=True)), eos_token_id=None)
        with torch.device(device):
            self.model: Any = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
        pieces = [Piece("text", b"%d" % index) for index in range(config.vocab_size)]
        self.keys, self.endings, self.new = token_keys(pieces, None), Endings(pieces, [], []), new
        self.prompts = np.random.default_rng(0).integers(config.vocab_size, size=(questions, 100))

    def run(self, runner: Runner, sampler: Sampler) -> dict[tuple[int, int], list[int]]:
        draws = list(enumerate(Draw(Sampling(max_new_tokens=self.new), "", seed) for seed in range(SEEDS)))
        works = [Work(index, str(index), tokens, (), draws) for index, tokens in enumerate(self.prompts)]
        made = runner.generate(works, sampler, self.endings, GPU_LIMITS)
        return {(one.work.index, one.draw): one.tokens for one in made}

    def generate(self, batch: int) -> None:
        for ids in (
            torch.from_numpy(self.prompts).to(self.model.device).repeat_interleave(SEEDS, 0).split(batch)
        ):
            options = {"do_sample": True, "temperature": 0.7, "top_k": 0, "pad_token_id": 0}
            self.model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=self.new, **options)


def same_text(shape: str, device: str) -> float:
    """In float32, the share of responses in which the fused kernels give the plain path's tokens."""
    trial = Trial(shape, device, torch.float32, questions=20, new=8)
    expected = trial.run(StockRunner(trial.model), Sampler(trial.keys, [], plain.pick))
    made = trial.run(choose_runner(trial.model, EngineOptions()), Sampler(trial.keys, []))
    return float(np.mean([made[key] == tokens for key, tokens in expected.items()]))


def timings(shape: str, device: str, questions: int, new: int) -> tuple[list[list[str]], float]:
    """The table's rows, and the host syncs in a step."""
    trial = Trial(shape, device, torch.bfloat16, questions, new)
    theirs = {}
    for batch in (questions * SEEDS // parts for parts in (4, 2, 1)):
        try:
            theirs[batch] = seconds(lambda batch=batch: trial.generate(batch), 2)
        except torch.OutOfMemoryError:
            break
    runner, sampler = choose_runner(trial.model, EngineOptions()), Sampler(trial.keys, [])
    ours = seconds(lambda: trial.run(runner, sampler), 2)
    rows = [[f"`generate`, batch {size}, over ours", f"{time / ours:.2f}"] for size, time in theirs.items()]
    rows.append(["Our samples a second", f"{questions * SEEDS / ours:.1f}"])
    if device != "cuda":
        return rows, 0
    syncs = syncs_per_step(trial, runner, sampler)
    return [*rows, ["Host syncs in a step", f"{syncs:.2f}"]], syncs


def syncs_per_step(trial: Trial, runner: Runner, sampler: Sampler) -> float:
    steps = []
    counting = trial.model.register_forward_pre_hook(lambda *_: steps.append(None))
    torch.cuda.set_sync_debug_mode("warn")
    with counting, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        trial.run(runner, sampler)
    torch.cuda.set_sync_debug_mode("default")
    return sum("synchronizing" in str(warning.message) for warning in caught) / len(steps)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shape", choices=SHAPES, default="1b")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--tokens", type=int, default=128)
    args = parser.parse_args(argv)
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch sees no GPU. To try the script itself: --device cpu --shape tiny")
    with collect_notes() as fallbacks:
        same = same_text(args.shape, args.device)
        rows, syncs = timings(args.shape, args.device, args.questions, args.tokens)
    place = torch.cuda.get_device_name() if args.device == "cuda" else "a CPU"
    print(f"Llama of the {args.shape} shape on {place}\n")
    print_table(["", "Result"], [["Same text as the plain path, in float32", f"{same:.1%}"], *rows])
    for text in fallbacks:
        print(text)
    return int(same < 0.99 or syncs > 1 or bool(fallbacks))


if __name__ == "__main__":
    sys.exit(main())
