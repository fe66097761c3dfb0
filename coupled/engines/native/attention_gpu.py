"""Decode attention in Triton, which reads the KV cache in place."""

import torch
import triton
import triton.language as tl


def decode(
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    table: torch.Tensor,
    lengths: torch.Tensor,
    scale: float,
    window: int,
) -> torch.Tensor:
    (lanes, heads, dim), shared = queries.shape, keys.shape[1]
    out = torch.empty_like(queries)
    shapes = constants(heads, shared, dim)
    with torch.cuda.device_of(queries):
        decode_kernel[(lanes, shared)](
            queries, keys, values, table, lengths, out, table.shape[1], scale, window or 2**30, **shapes
        )
    return out


def constants(heads: int, shared: int, dim: int) -> dict[str, int]:
    """The blocks are padded to powers of two, and to the 16 that a matrix product needs."""
    rows, columns = (max(16, triton.next_power_of_2(size)) for size in (heads // shared, dim))
    return {"GROUP": heads // shared, "SHARED": shared, "DIM": dim, "ROWS": rows, "COLUMNS": columns}


@triton.jit(do_not_specialize=["width", "window"])
def decode_kernel(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    table: tl.tensor,
    lengths: tl.tensor,
    out: tl.tensor,
    width: tl.int32,
    scale: tl.float32,
    window: tl.int32,
    GROUP: tl.constexpr,
    SHARED: tl.constexpr,
    DIM: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """One program takes one lane and the heads that share a key head, with a running softmax."""
    lane, kv = tl.program_id(0), tl.program_id(1)
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    own = ((lane * SHARED + kv) * GROUP + rows) * DIM + columns
    real = (rows < GROUP) & (columns < DIM)
    query = tl.load(queries + own, mask=real, other=0.0)

    peak = tl.full((ROWS,), -float("inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    mixed = tl.zeros((ROWS, COLUMNS), tl.float32)
    length = tl.load(lengths + lane)
    for start in range(tl.maximum(length - window, 0), length, 32):
        places = start + tl.arange(0, 32)
        seen = places < length
        slots = tl.load(table + lane * width + places, mask=seen, other=0).to(tl.int64)
        cells, wanted = (slots[:, None] * SHARED + kv) * DIM + columns, seen[:, None] & (columns < DIM)
        key = tl.load(keys + cells, mask=wanted, other=0.0)
        value = tl.load(values + cells, mask=wanted, other=0.0)
        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * scale
        scores = tl.where(seen[None, :], scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        total = total * fade + tl.sum(weights, 1)
        mixed = mixed * fade[:, None] + tl.dot(weights.to(value.dtype), value, input_precision="ieee")
        peak = higher
    tl.store(out + own, (mixed / total[:, None]).to(query.dtype), mask=real)
