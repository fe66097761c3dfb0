import pytest
from transformers import AutoConfig, AutoModelForCausalLM

from coupled.engines.native import attention_cpu
from coupled.engines.native import runner_choice as choose
from coupled.engines.native.fast import FastRunner
from coupled.engines.native.stock import StockRunner
from coupled.records.errors import Note
from tests.fixtures.checkpoints import random_model

MIXED = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
ABSOLUTE = {"head_dim": ..., "num_key_value_heads": ...}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
FAST = {
    "gemma3_text": MIXED,
    "gpt2": ABSOLUTE | {"scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": ABSOLUTE,
    "granite": {"attention_multiplier": 0.1},
    "llama": {"rope_parameters": LLAMA3, "tie_word_embeddings": True},
    "ministral": MIXED,
    "mistral": {"sliding_window": 6},
    "mixtral": {"sliding_window": 6, "num_local_experts": 4},
    "olmo2": {},
    "opt": ABSOLUTE | {"ffn_dim": 64, "word_embed_proj_dim": 64, "init_std": 0.2},
    "phi3": {"sliding_window": 6},
    "qwen2": MIXED | {"use_sliding_window": True},
    "qwen3": MIXED | {"use_sliding_window": True},
    "smollm3": MIXED | {"use_sliding_window": True, "no_rope_layer_interval": 2},
}
SLOW = {
    "bloom": ABSOLUTE,
    "gemma2": MIXED | {"attn_logit_softcapping": 2.0},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "mamba": {},
}


def eager(folder):
    return AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")


@pytest.mark.parametrize("family", choose.FAST_FAMILIES)
def test_fast_families_match_their_own_forward_pass(
    family, make_checkpoint, tmp_path, engine, requests, check_against
):
    """Texts run far past the window, rows join late, and prompts are cut into chunks."""
    fast = engine(make_checkpoint(tmp_path, family, **FAST[family]), {"max_rows": 4})
    fast.limits = fast.limits._replace(tokens=25)
    assert isinstance(fast.runner, FastRunner)
    check_against(eager(tmp_path), fast, requests())


@pytest.mark.parametrize("family", SLOW)
def test_other_families_take_the_stock_path(
    family, make_checkpoint, tmp_path, engine, requests, check_against
):
    slow = engine(make_checkpoint(tmp_path, family, **SLOW[family]), {"max_rows": 2})
    with pytest.warns(Note, match="slower stock path"):
        assert isinstance(slow.runner, StockRunner)
    check_against(eager(tmp_path), slow, requests(2))


def test_angles_that_depend_on_length_take_the_stock_path(make_checkpoint, tmp_path, engine):
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    with pytest.warns(Note, match="rotary angles"):
        assert isinstance(engine(make_checkpoint(tmp_path, rope_parameters=rope)).runner, StockRunner)


def test_the_probe_catches_a_family_listed_in_error(
    make_checkpoint, tmp_path, engine, requests, check_against, monkeypatch
):
    monkeypatch.setattr(choose, "FAST_FAMILIES", ("lfm2",))
    hybrid = engine(make_checkpoint(tmp_path, "lfm2", **SLOW["lfm2"]))
    with pytest.warns(Note, match="stock path.*logits are off"):
        check_against(eager(tmp_path), hybrid, requests(1))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_faulty_fused_kernel_falls_back_to_plain_attention(
    dtype, tiny_llama, engine, requests, check_against, monkeypatch
):
    right = attention_cpu.decode
    monkeypatch.setattr(attention_cpu, "decode", lambda *args: right(*args[:4], args[4] - 2, *args[5:]))
    plain = engine(options={"dtype": dtype})
    with pytest.warns(Note, match="plain torch"):
        assert isinstance(plain.runner, FastRunner)
    check_against(eager(tiny_llama), plain, requests(), 1e-3 if dtype == "float32" else 0.5)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("blocks", [1, 2])
def test_the_probe_reaches_the_later_blocks_of_keys(dtype, blocks, engine, monkeypatch):
    right = attention_cpu.decode
    monkeypatch.setattr(
        attention_cpu, "decode", lambda *args: right(*args[:4], args[4].clamp(max=32 * blocks), *args[5:])
    )
    with pytest.warns(Note, match="plain torch"):
        assert isinstance(engine(options={"dtype": dtype}).runner, FastRunner)


def test_the_probe_stays_within_a_short_context(make_checkpoint, tmp_path, engine):
    short = engine(make_checkpoint(tmp_path, "gpt2", **ABSOLUTE, max_position_embeddings=20))
    assert isinstance(short.runner, FastRunner)


def test_the_probe_takes_a_config_that_wraps_the_language_model(
    make_checkpoint, tmp_path, engine, monkeypatch
):
    text = random_model("gemma3_text", **MIXED).config.to_dict()
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.for_model("gemma3", text_config=text, vision_config=vision)
    AutoModelForCausalLM.from_config(config).save_pretrained(make_checkpoint(tmp_path))
    monkeypatch.setattr(choose, "FAST_FAMILIES", ("gemma3",))
    assert isinstance(engine(tmp_path).runner, FastRunner)
