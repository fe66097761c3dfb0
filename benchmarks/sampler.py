"""The fused CPU sampler against softmax and `torch.multinomial`.

python -m benchmarks.sampler
"""

import numpy as np
import torch
from transformers import TopPLogitsWarper

from benchmarks.timing import machine, print_table, seconds
from coupled.sampling import cpu
from coupled.sampling.picks import FREE, Picks

ROWS, TEMPERATURE = 80, 0.7


def measure(width: int, top_p: float) -> list[str]:
    logits, keys = 3 * torch.randn(ROWS, width), torch.randint(-(2**63), 2**63 - 1, (width + ROWS,))
    settings = np.full(ROWS, TEMPERATURE), np.full(ROWS, top_p), np.zeros(ROWS, int), np.full(ROWS, FREE)
    picks = Picks(np.arange(ROWS), keys[width:].numpy(), *settings)

    def stock() -> None:
        scores = logits / TEMPERATURE
        torch.multinomial((TopPLogitsWarper(top_p)(None, scores) if top_p < 1 else scores).softmax(1), 1)

    theirs, ours = seconds(stock, 5), seconds(lambda: cpu.pick(logits, keys[:width], picks), 5)
    times = (f"{time / ROWS * 1e6:,.0f}" for time in (theirs, ours))
    return [f"{width:,}", f"{top_p:g}", *times, f"{theirs / ours:.1f}"]


def main() -> None:
    torch.manual_seed(0)
    print(f"{ROWS} rows of normal logits with a spread of 3. {machine()}.\n")
    rows = [measure(width, top_p) for top_p in (1.0, 0.9) for width in (49_152, 152_064)]
    print_table(["Tokens", "Top-p", "torch, µs a row", "Ours, µs a row", "Ratio"], rows)


if __name__ == "__main__":
    main()
