# /// script
# requires-python = ">=3.14"
# dependencies = ["gguf", "huggingface-hub", "ml-dtypes", "safetensors"]
# ///
"""Writes SmolLM2-135M-Instruct as a GGUF file. conda-forge's llama.cpp comes without its converter."""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 - teaches NumPy bfloat16
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def read(name: str) -> Any:
    return json.loads(Path(hf_hub_download(MODEL, name)).read_text(encoding="utf-8"))


def add_shape(writer: gguf.GGUFWriter, config: Any) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer: gguf.GGUFWriter, config: Any) -> None:
    tokenizer = read("tokenizer.json")
    vocabulary, special = (
        tokenizer["model"]["vocab"],
        {token["content"] for token in tokenizer["added_tokens"]},
    )
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read("tokenizer_config.json")["chat_template"])


def add_weights(writer: gguf.GGUFWriter, config: Any) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, stored in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        weights, own_name = stored.astype("float32"), names.get_name(name, try_suffixes=(".weight",))
        if heads := rotated.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs, where Transformers rotates the two halves of a head.
            weights = weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(own_name, gguf.quantize(weights, kind), raw_dtype=kind)


def main(target: Path) -> None:
    config, draft = read("config.json"), target.with_suffix(".part")
    writer = gguf.GGUFWriter(draft, "llama")
    for add in (add_shape, add_tokenizer, add_weights):
        add(writer, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.replace(target)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
