"""Loads a variant's weights onto its devices."""

import os
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, BitsAndBytesConfig
from transformers.utils import logging

from coupled.engine.checkpoint import fetch
from coupled.engine.hardware import gpu_count, resolve_device, resolve_dtype
from coupled.engine.records import EngineOptions, Variant
from coupled.engine.rounding import round_model
from coupled.errors import UserError, note


def load_model(variant: Variant, options: EngineOptions) -> Any:
    folders = fetch(variant)
    dtype, device = getattr(torch, resolve_dtype(options)), resolve_device(options)
    arguments = _quantization_arguments(variant, dtype)
    logging.disable_progress_bar()
    try:
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            folders.weights,
            dtype=dtype,
            device_map="balanced" if device == "cuda" and gpu_count() > 1 else device,
            trust_remote_code=variant.trust_remote_code,
            output_loading_info=True,
            **arguments,
        )
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise UserError(f"Cannot load {variant.path} as a causal language model: {error}") from error
    model, report = loaded
    if missing := sorted(report["missing_keys"]):
        raise UserError(
            f"{variant.path} lacks {len(missing)} weights that its config needs, such as {missing[0]}. "
            "They would be random, so save the whole model again."
        )
    if device == "cuda" and {"cpu", "disk"} & set(getattr(model, "hf_device_map", {}).values()):
        raise UserError(f"{variant.name} does not fit on its GPUs. Give each job more of them.")
    if folders.adapter:
        model = _with_adapter(model, folders.adapter)
    if variant.quantization.startswith("rtn"):
        round_model(model, int(variant.quantization[3:]))
    return model.eval().requires_grad_(False)


def _quantization_arguments(variant: Variant, dtype: torch.dtype) -> dict[str, Any]:
    if variant.gguf_file:
        from transformers import GgufConfig

        return {"gguf_file": variant.gguf_file, "quantization_config": GgufConfig(dequantize=True)}
    if variant.quantization == "bnb8":
        note(
            f"{variant.name}: LLM.int8 picks outlier columns over the whole batch, so its responses depend "
            "on the batch and do not repeat exactly."
        )
        return {"quantization_config": BitsAndBytesConfig(load_in_8bit=True)}
    if variant.quantization == "bnb4":
        nf4 = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)
        return {"quantization_config": nf4}
    if variant.quantization == "awq":
        os.environ.setdefault("GPTQMODEL_CPU_WORKERS", "2")  # its default pool raises on two cores
    return {}


def _with_adapter(model: Any, folder: Path) -> Any:
    """Merge an adapter into float weights. On quantized ones it stays beside them, as in QLoRA."""
    from peft import PeftConfig, PeftModel

    config = PeftConfig.from_pretrained(str(folder))
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise UserError(f"The adapter in {folder} acts on the prompt. Only adapters of weights can be run.")
    config.inference_mode = True
    try:
        adapted = PeftModel(model, config)
        report = adapted.load_adapter(str(folder), "default")
    except (RuntimeError, ValueError) as error:
        cause = " ".join(str(error).splitlines()[:2])
        raise UserError(f"The adapter in {folder} does not fit this model: {cause}") from None
    if stray := [*report.missing_keys, *report.unexpected_keys]:
        raise UserError(f"The adapter in {folder} does not fit this model: {stray[0]} has no counterpart.")
    return adapted.get_base_model() if getattr(model, "is_quantized", False) else adapted.merge_and_unload()
