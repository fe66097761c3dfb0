"""Refuses to mix runs that share a name but differ in what decided their text."""

from collections import defaultdict
from collections.abc import Sequence

from coupled.errors import UserError
from coupled.results.schema import Run

# A run setting, its name in words, and the settings within which it must not vary.
_FIXED = (
    ("weights", "weights", ("model",)),
    ("quantization", "quantizations", ("model",)),
    ("dtype", "number types", ("model",)),
    ("template", "chat template settings", ("model",)),
    ("format_digest", "prompts", ("dataset", "format")),
    ("noise_version", "noise versions", ("dataset",)),
)


def check_versions(runs: Sequence[Run]) -> None:
    """`runs` come oldest first."""
    configs = [run.config() for run in runs]
    for setting, words, within in _FIXED:
        groups: defaultdict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        for config in configs:
            origin = f" ({config['path']} at {config['revision']})" if config["revision"] else ""
            value = str(config[setting])
            groups[tuple(config[name] for name in within)][value] = origin if setting == "weights" else ""
        for group, values in groups.items():
            if len(values) > 1:
                others = {v for own in groups.values() if len(own) == 1 for v in own} - set(values)
                choices = [f"  --where {setting}={','.join([v, *sorted(others)])}{values[v]}" for v in values]
                name = ", ".join(f"{key} {value}" for key, value in zip(within, group, strict=True))
                raise UserError(
                    f"The runs of {name} were made with {len(values)} different {words}, which must not be "
                    "mixed. Choose with one of these filters, the newest last:\n" + "\n".join(choices)
                )
