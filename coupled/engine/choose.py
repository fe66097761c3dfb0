"""Picks a model's runner. The fast one fails silently on some architectures, so it has to earn its place.

It is tried only on architectures that the tests cover, windows included, which a short probe cannot
reach. Then it must reproduce the logits of the model's own forward pass, with these very weights.
"""

from typing import Any

import numpy as np
import torch

from coupled.engine import attention
from coupled.engine.attention import Decode, Pool, plain_decode
from coupled.engine.fast import FastRunner
from coupled.engine.packing import pack_linears
from coupled.engine.records import EngineOptions
from coupled.engine.scheduler import Batch
from coupled.engine.slots import Chunk
from coupled.engine.stock import StockRunner
from coupled.engine.work import Runner
from coupled.errors import note
from coupled.sampling.sampler import refuse_nan

FAST_FAMILIES = (
    "gemma3_text",
    "gpt2",
    "gpt_neox",
    "granite",
    "llama",
    "ministral",
    "mistral",
    "mixtral",
    "olmo2",
    "opt",
    "phi3",
    "qwen2",
    "qwen3",
    "smollm3",
)
_PROBE = 12  # tokens


def choose_runner(model: Any, options: EngineOptions) -> Runner:
    if not options.fast:
        return StockRunner(model)
    problem = _unproven(model)
    if problem is None:
        on_cpu, original = model.device.type == "cpu", model.config._attn_implementation
        tokens = np.random.default_rng(0).integers(0, min(model.config.vocab_size, 1000), (2, _PROBE))
        tokens[1, :3] = tokens[0, :3]
        with torch.inference_mode():
            expected = model(input_ids=torch.from_numpy(tokens).to(model.device), use_cache=False).logits
        refuse_nan(expected.float().cpu().numpy())
        model.set_attn_implementation(attention.NAME)
        merge = on_cpu if options.merge_rows is None else options.merge_rows
        for fused in (True, False):
            try:
                decode = fused_decode(model.device) if fused else plain_decode
                runner = FastRunner(model, decode, merge)
                mismatch = _mismatch(_probe(runner, decode, tokens), expected, model)
            except Exception as error:  # no Triton, or a card that it cannot compile for
                mismatch = f"{type(error).__name__}: {error}"
            if mismatch is None:
                if problem:
                    note(f"Attention runs in plain torch, which is slower, as the fused kernel {problem}")
                if not getattr(model, "is_quantized", False):
                    pack_linears(model)
                return runner
            problem = f"failed its check: {mismatch}"
        model.set_attn_implementation(original)
    note(f"This {model.config.model_type} model takes the slower stock path, as the fast one {problem}.")
    return StockRunner(model)


def fused_decode(device: torch.device) -> Decode:
    if device.type == "cpu":
        from coupled.engine import attention_cpu

        return attention_cpu.decode
    from coupled.engine import attention_gpu

    return attention_gpu.decode


def _unproven(model: Any) -> str | None:
    config = model.config
    if config.model_type not in FAST_FAMILIES or not type(model).__module__.startswith("transformers."):
        return "is not proven for its architecture"
    rope = getattr(config, "rope_parameters", None) or {}
    kinds = {part.get("rope_type") for part in (rope, *rope.values()) if isinstance(part, dict)}
    if kinds & {"dynamic", "longrope"}:
        return "cannot follow rotary angles that change with the length of the text"
    special = ("attn_logit_softcapping", "use_bidirectional_attention", "reorder_and_upcast_attn")
    return next((f"does not support {name}" for name in special if getattr(config, name, None)), None)


def _probe(runner: FastRunner, decode: Decode, tokens: np.ndarray) -> torch.Tensor:
    """The logits of two texts with a common start: unequal chunks, and then decode steps."""
    pool = Pool(2 * _PROBE, decode)
    table = np.arange(2 * _PROBE, dtype=np.int32).reshape(2, _PROBE)
    table[1, :3] = table[0, :3]
    chunks = [Chunk(tokens[0, :9], table[0, :9], 9), Chunk(tokens[1, 3:9], table[1, :9], 6)]
    prefilled = runner.run(Batch.of_chunks(chunks), pool)
    logits = [torch.stack([prefilled[:9], torch.cat([prefilled[:3], prefilled[9:]])])]
    for length in range(10, _PROBE + 1):
        batch = Batch(tokens[:, length - 1], np.full(2, length, np.int32), table[:, :length], [])
        logits.append(runner.run(batch, pool)[:, None])
    return torch.cat(logits, dim=1)


def _mismatch(logits: torch.Tensor, expected: torch.Tensor, model: Any) -> str | None:
    expected = expected.float()
    errors = (logits.float() - expected).std(2) / expected.std(2).clamp(min=1e-6)
    # With coarser arithmetic, another order of operations alone moves the logits by a few percent.
    exact = model.dtype == torch.float32 and not getattr(model, "is_quantized", False)
    error, bound = (errors.max(), 1e-3) if exact else (errors[:, -3:].median().maximum(errors.median()), 0.2)
    return None if error <= bound else f"its logits are off by {error:.1%}"
