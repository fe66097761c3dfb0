"""The engine against `generate`, lm-evaluation-harness, llama.cpp and bare matrix products.

python -m benchmarks.speed [--data FOLDER] [--llama-cpp PATH/llama-batched-bench] [--peers ...]

All make exactly the same number of tokens from the same prompts, in float32, with the model loaded.
"""

import argparse
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch

from benchmarks.timing import DATA, machine, print_table, seconds
from coupled.engines.native.engine import NativeEngine
from coupled.engines.native.packing import PackedLinear
from coupled.engines.native.weights import load_model
from coupled.records.generation import Draw, EngineOptions, Prompt, Request, Variant
from coupled.records.sampling import Sampling
from coupled.tasks.formats import PromptSpec
from coupled.tasks.spec import DatasetSpec
from coupled.tasks.task import load_task

VARIANT = Variant("smollm/135m", "HuggingFaceTB/SmolLM2-135M-Instruct")
QUESTIONS, SEEDS, BATCHES = 8, 10, (10, 40, 80)
PEERS = ("generate", "lm-eval", "llama.cpp", "products")
SAMPLING = {"do_sample": True, "temperature": 0.7, "top_k": 0, "top_p": 1.0}


@dataclass
class Workload:
    prompts: dict[str, Prompt]
    new: int

    @classmethod
    def read(cls, file: Path, template: str, new: int) -> "Workload":
        grader = "choice" if template == "bare" else "number"
        spec = DatasetSpec(path=str(file), limit=QUESTIONS, template=template, grader=grader)
        task = load_task(spec)
        [layout] = task.formats(PromptSpec())
        return cls({question.id: task.render(question, layout) for question in task.questions}, new)


class Bench:
    """Each method gives seconds per sample."""

    def __init__(self) -> None:
        self.engines = {}
        for merge in (True, False):
            self.engines[merge] = engine = NativeEngine(
                VARIANT, EngineOptions("float32", "cpu", merge_rows=merge)
            )
            engine.chat.end_ids = set()
        self.model = load_model(VARIANT, EngineOptions("float32", "cpu"))
        self.tokenizer = engine.chat.tokenizer
        self.tokenizer.padding_side = "left"

    def ours(self, work: Workload, seeds: int = SEEDS, stream: str = "", merge: bool = True) -> float:
        draws = tuple(Draw(Sampling(max_new_tokens=work.new), stream, seed) for seed in range(seeds))
        requests = [Request(name, prompt, draws) for name, prompt in work.prompts.items()]
        return seconds(lambda: list(self.engines[merge].generate(requests)), 2) / (QUESTIONS * seeds)

    def texts(self, work: Workload) -> list[str]:
        chats = [[{"role": r, "content": c} for r, c in prompt.messages] for prompt in work.prompts.values()]
        return sorted(
            self.tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True), key=len
        )

    def lengths(self, work: Workload) -> list[int]:
        return list(map(len, self.tokenizer(self.texts(work), add_special_tokens=False)["input_ids"]))

    def generate(self, work: Workload, batch: int, seeds: int = SEEDS) -> float:
        texts = [text for text in self.texts(work) for _ in range(seeds)]

        def run() -> None:
            for start in range(0, len(texts), batch):
                options = {"padding": True, "add_special_tokens": False, "return_tensors": "pt"}
                inputs = self.tokenizer(texts[start : start + batch], **options)
                self.model.generate(**inputs, **SAMPLING, min_new_tokens=work.new, max_new_tokens=work.new)

        return seconds(run) / len(texts)

    def lm_eval(self, work: Workload, batch: int) -> float:
        """Its evaluator runs `repeats` by handing the back end that many copies of each request."""
        from lm_eval.api.instance import Instance
        from lm_eval.models.huggingface import HFLM

        harness = HFLM(pretrained=self.model, tokenizer=self.tokenizer, batch_size=batch)
        options = SAMPLING | {"until": [], "max_gen_toks": work.new, "min_new_tokens": work.new}
        requests = [Instance("generate_until", {}, (text, options), 0) for text in self.texts(work)] * SEEDS
        return seconds(lambda: harness.generate_until(requests, disable_tqdm=True)) / len(requests)

    def llama_cpp(self, work: Workload, program: str) -> dict[int, float]:
        from benchmarks import llama_cpp

        with tempfile.TemporaryDirectory() as folder:
            llama_cpp.write_gguf(self.model, self.tokenizer, file := Path(folder, "model.gguf"))
            prompt = round(sum(self.lengths(work)) / QUESTIONS)
            # The prefill gives the first token.
            return llama_cpp.seconds_per_sample(program, file, prompt, work.new - 1, SEEDS)

    @torch.inference_mode()
    def products(self, work: Workload) -> float:
        """Each prompt once and each row's steps, through the linear layers alone, by the faster library."""
        head, samples = self.model.lm_head, QUESTIONS * SEEDS
        body = [m for m in self.model.modules() if isinstance(m, torch.nn.Linear) and m is not head]

        def cost(layers: list[torch.nn.Linear], rows: int) -> float:
            inputs = [torch.randn(rows, layer.in_features) for layer in layers]

            def run(kind: list[torch.nn.Module]) -> float:
                return seconds(lambda: all(f(x) is not None for f, x in zip(kind, inputs, strict=True)), 3)

            return min(run(list(layers)), run([PackedLinear(layer) for layer in layers]))

        prefill = cost(body, sum(self.lengths(work))) + cost([head], QUESTIONS)
        return (prefill + (work.new - 1) * cost([*body, head], samples)) / samples


def measure(bench: Bench, work: Workload, peers: list[str], program: str | None) -> dict[str, str]:
    ours, cells = bench.ours(work), {}

    def show(name: str, time: float, against: float = ours, batch: int | None = None) -> None:
        cells[name] = f"{time:.3f} s, **{time / against:.2f}**" + (f" (batch {batch})" if batch else "")
        print(f"{name}: {cells[name]}", file=sys.stderr, flush=True)

    def show_best(name: str, times: dict[int, float], against: float = ours) -> None:
        show(name, min(times.values()), against, min(times, key=times.__getitem__))

    show("coupled", ours)
    show("coupled, independent mode", bench.ours(work, stream=VARIANT.name))
    show("coupled, `engine.merge_rows=false`", bench.ours(work, merge=False))
    if "products" in peers:
        show("Matrix products alone", bench.products(work))
    if "llama.cpp" in peers and program:
        show_best("llama.cpp, without sampling", bench.llama_cpp(work, program))
    if "generate" in peers:
        show_best("`generate`", {batch: bench.generate(work, batch) for batch in BATCHES})
        single = {batch: bench.generate(work, batch, seeds=1) for batch in (2, 8)}
        show_best("`generate` against coupled, both with one seed", single, bench.ours(work, seeds=1))
    if "lm-eval" in peers:
        show_best("lm-evaluation-harness", {batch: bench.lm_eval(work, batch) for batch in BATCHES})
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=DATA, help="holds mmlu/test.jsonl and gsm8k/test.jsonl")
    parser.add_argument("--llama-cpp", default="llama-batched-bench", type=shutil.which)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    args = parser.parse_args()
    works = {
        "MMLU": Workload.read(args.data / "mmlu/test.jsonl", "bare", 4),
        "GSM8K": Workload.read(args.data / "gsm8k/test.jsonl", "cot", 64),
    }
    bench = Bench()
    columns = [measure(bench, work, args.peers, args.llama_cpp) for work in works.values()]
    print(f"{QUESTIONS} questions x {SEEDS} seeds. Seconds per sample, and that time over ours. {machine()}.")
    print("llama-batched-bench was not found.\n" if "llama.cpp" in args.peers and not args.llama_cpp else "")
    header = [f"{name}, {sum(bench.lengths(w)) // QUESTIONS} + {w.new} tokens" for name, w in works.items()]
    print_table(["", *header], [[name, *(column[name] for column in columns)] for name in columns[0]])


if __name__ == "__main__":
    main()
