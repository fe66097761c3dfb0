"""Linear layers for a CPU whose weights are laid out for oneDNN once, and not in every product."""

import torch

_TYPICAL_ROWS = 128


class PackedLinear(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.data, _TYPICAL_ROWS)
        self.bias = linear.bias

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, "none", [], "")


def pack_linears(model: torch.nn.Module) -> None:
    """Swap each plain float32 linear layer on the CPU for a packed one, if this torch can."""
    if not _packing_works():
        return
    for parent in [module for module in model.modules() if module._modules]:
        for name in list(parent._modules):
            child = getattr(parent, name)
            if type(child) is torch.nn.Linear and child.weight.is_cpu and child.weight.dtype == torch.float32:
                setattr(parent, name, PackedLinear(child))


@torch.no_grad()
def _packing_works() -> bool:
    """The two operators are private to torch, and builds without oneDNN lack them."""
    with torch.random.fork_rng(devices=[]):
        linear, inputs = torch.nn.Linear(64, 48), torch.randn(1, 5, 64)
    try:
        return torch.allclose(PackedLinear(linear)(inputs), linear(inputs), atol=1e-5)
    except (AttributeError, RuntimeError):
        return False
