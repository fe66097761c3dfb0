"""A sweep's cells as the package's own records, with all the checks that need no file and no network."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

from coupled.cli.launch.config import Config, ModelConfig
from coupled.records.errors import UserError
from coupled.records.generation import EngineOptions, Variant
from coupled.records.sampling import Sampling
from coupled.tasks.formats import PromptSpec, check_choice
from coupled.tasks.spec import DatasetSpec
from coupled.tracking.mirror import WandbOptions

SAMPLED_MODES = ("coupled", "independent")
MODES = (*SAMPLED_MODES, "greedy", "exact")
FILE_KEYS = ("path", "revision", "adapter", "adapter_revision", "gguf_file")  # they choose a model's weights


@dataclass(frozen=True)
class Cell:
    """One combination of the swept values: a run, or one for each format of a `prompt.sample`."""

    variant: Variant
    base: str  # the variant's name without its quantization
    engine: EngineOptions
    dataset: DatasetSpec
    prompt: PromptSpec
    sampling: Sampling
    mode: str
    seed: int
    overrides: tuple[str, ...]  # with which a launcher can compose a config for the cell's job
    origin: str = ""  # its files, if they are not those of the shipped model whose name it has


@dataclass(frozen=True)
class Settings:
    """What holds for a sweep as a whole."""

    out: str
    dry_run: bool
    shards: int | None
    cross_score: bool
    baseline: str | None
    wandb: WandbOptions


def to_cell(config: Config, overrides: tuple[str, ...], preset: ModelConfig) -> Cell:
    """`preset` is the model as its config file has it."""
    mode, given = config.mode.name, config.sampling
    check_choice("mode", mode, MODES)
    check_choice("engine.dtype", config.engine.dtype, ("auto", "float32", "bfloat16", "float16"))
    check_choice("engine.device", config.engine.device, ("auto", "cpu", "cuda"))
    if config.engine.max_rows is not None and config.engine.max_rows < 1:
        raise UserError(f"engine.max_rows must be 1 or more, not {config.engine.max_rows}.")
    if not 0 <= config.seed < 2**63:
        raise UserError(f"seed must be 0 or more and below 2**63, not {config.seed}.")
    length = config.dataset.max_new_tokens if given.max_new_tokens is None else given.max_new_tokens
    sampling = Sampling(given.temperature, given.top_p, given.top_k or 0, length)
    if mode == "greedy":
        sampling = Sampling(0.0, max_new_tokens=length)
    if mode == "exact":
        sampling = replace(sampling, max_new_tokens=1)
    base = config.model.name or _derived_name(config.model)
    variant = _variant(config.model, base, config.quantization.name)
    seed = config.seed if mode in SAMPLED_MODES else 0
    engine = EngineOptions(**asdict(config.engine))
    origin = _origin(config.model, preset) if base == preset.name else ""
    return Cell(variant, base, engine, config.dataset, config.prompt, sampling, mode, seed, overrides, origin)


def to_settings(configs: Sequence[Config]) -> Settings:
    values = {field.name: getattr(configs[0], field.name) for field in fields(Settings)}
    for name, value in values.items():
        if any(getattr(config, name) != value for config in configs):
            raise UserError(f"{name} holds for a whole sweep. Give it one value in each command.")
    settings = Settings(**values)
    if settings.shards is not None and settings.shards < 1:
        raise UserError(f"shards must be 1 or more, not {settings.shards}.")
    if not settings.out.strip():
        raise UserError("out is empty. Give the study's folder, as in out=results/default.")
    return settings


def distinct_variants(cells: Sequence[Cell]) -> dict[str, Variant]:
    firsts: dict[str, Cell] = {}
    for cell in cells:
        first = firsts.setdefault(cell.variant.name, cell)
        for group, ours, theirs in (
            ("model", cell.variant, first.variant),
            ("engine", cell.engine, first.engine),
        ):
            if keys := [f"{group}.{key}" for key, value in vars(ours).items() if value != vars(theirs)[key]]:
                raise UserError(
                    f"Two variants are named {cell.variant.name}, but differ in {keys[0]}. Give each a "
                    f"name of its own, as 'model.name=\"mine-${{{keys[0]}}}\"' does."
                )
    return {name: cell.variant for name, cell in firsts.items()}


def choose_baseline(settings: Settings, variants: dict[str, Variant]) -> str | None:
    """The variant that the others are compared with, if there is one."""
    names = ", ".join(variants)
    if settings.baseline is not None and settings.baseline not in variants:
        raise UserError(f"baseline={settings.baseline} is not a variant of this sweep. Choose from: {names}.")
    if not settings.cross_score:
        return settings.baseline
    if len(variants) < 2:
        raise UserError("cross_score needs two variants or more. Add some, as in quantization=none,rtn8.")
    unquantized = [name for name, variant in variants.items() if variant.quantization == "none"]
    if settings.baseline is None and len(unquantized) != 1:
        raise UserError(
            f"cross_score needs a baseline, and {len(unquantized)} variants are unquantized. "
            f"Add baseline= with one of: {names}."
        )
    return settings.baseline or unquantized[0]


def _variant(model: ModelConfig, base: str, quantization: str) -> Variant:
    path, revision = model.path, model.revision
    if quantization == "awq":
        if not model.awq_path:
            raise UserError(
                f"{base} has no AWQ checkpoint. Name one with model.awq_path=, or list the variants "
                "that you want, as in model=llama/8b,llama/8b+awq,llama/3b."
            )
        path, revision = model.awq_path, model.awq_revision
    return Variant(
        name=base if quantization == "none" else f"{base}+{quantization}",
        path=_located(path),
        revision=revision,
        adapter=model.adapter and _located(model.adapter),
        adapter_revision=model.adapter_revision,
        gguf_file=model.gguf_file,
        quantization=quantization,
        chat=model.chat,
        template_args=model.template_args,
        trust_remote_code=model.trust_remote_code,
    )


def _origin(model: ModelConfig, preset: ModelConfig) -> str:
    changed = [key for key in FILE_KEYS if getattr(model, key) != getattr(preset, key)]
    changed = [key for key in changed if "${" not in str(getattr(preset, key))]
    return " ".join(f"model.{key}={getattr(model, key)}" for key in changed)


def _located(path: str) -> str:
    """A folder as an absolute path, since a job may start elsewhere; a hub name as it is."""
    local = Path(path).expanduser()
    return str(local.absolute()) if path and local.exists() else path


def _derived_name(model: ModelConfig) -> str:
    name = _short(model.path) + (f"@{model.revision}" if model.revision else "")
    if model.gguf_file:
        name += f"/{Path(model.gguf_file).stem}"
    if model.adapter:
        name += f"+{_short(model.adapter)}" + (f"@{model.adapter_revision}" if model.adapter_revision else "")
    return name


def _short(path: str) -> str:
    local = Path(path).expanduser()
    return local.absolute().name if local.exists() else path
