#!/usr/bin/env python3
"""Write a GGUF file with a real model's shapes and random weights. Needs numpy.

Speed depends on shapes and formats, not on what the weights learned, so a
full-size file stands in for the real model in benchmarks. With --tiny the
head geometry stays and the rest shrinks, for comparing logits between engines.
llama.cpp loads every file written here.
"""

from __future__ import annotations

import argparse
import ast
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, count, islice, product
from string import ascii_lowercase
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 32
POOL_BYTES = 32 << 20  # a larger tensor repeats one pool of random blocks
LARGEST_SOLID = 64 << 10  # bytes of a tensor that a hollow file still holds, such as a norm's gains


@dataclass(frozen=True)
class Shape:
    arch: str
    layers: int
    width: int
    ffn: int
    heads: int
    kv_heads: int
    head: int
    vocab: int
    tied: bool = False
    rope_base: float = 1e6
    experts: int = 0
    experts_used: int = 0
    expert_ffn: int = 0
    window: int = 0
    global_every: int = 0  # every n-th layer sees the whole context
    global_head: int = 0
    global_kv_heads: int = 0
    shared_kv_layers: int = 0
    wide_shared_ffn: bool = False  # layers that share KV have twice the FFN
    per_layer_width: int = 0
    rope_factors: bool = False  # a divisor for each frequency, in rope_freqs
    rope_linear: float = 0.0
    rope_yarn: float = 0.0  # stretches the original context this many times
    rope_original_context: int = 32768
    last_ffn_gain: float = 1.0  # 200 pushes the last layer's activations past the range of f16


PRESETS = {
    "llama-3.2-1b": Shape("llama", 16, 2048, 8192, 32, 8, 64, 128256, True, 5e5, rope_factors=True),
    "llama-3.1-8b": Shape("llama", 32, 4096, 14336, 32, 8, 128, 128256, False, 5e5, rope_factors=True),
    "mixtral-8x7b": Shape("llama", 32, 4096, 14336, 32, 8, 128, 32000, False, 1e6, 8, 2, 14336),
    "qwen2.5-0.5b": Shape("qwen2", 24, 896, 4864, 14, 2, 64, 151936, True),
    "qwen1.5-moe-a2.7b": Shape("qwen2moe", 24, 2048, 5632, 16, 16, 128, 151936, False, 1e6, 60, 4, 1408),
    "qwen3-0.6b": Shape("qwen3", 28, 1024, 3072, 16, 8, 128, 151936, True),
    "qwen3-4b": Shape("qwen3", 36, 2560, 9728, 32, 8, 128, 151936, True),
    "qwen3-30b-a3b": Shape("qwen3moe", 48, 2048, 6144, 32, 4, 128, 151936, False, 1e6, 128, 8, 768),
    "gpt-oss-20b": Shape(
        "gpt-oss", 24, 2880, 2880, 64, 8, 64, 201088, False, 1.5e5, 32, 4, 2880, window=128, global_every=2,
        rope_yarn=32, rope_original_context=4096,
    ),
    "gemma-4-e2b": Shape(
        "gemma4", 35, 1536, 6144, 8, 1, 256, 262144, True, window=512, global_every=5,
        global_head=512, shared_kv_layers=20, wide_shared_ffn=True, per_layer_width=256,
    ),
    "gemma-4-e4b": Shape(
        "gemma4", 42, 2560, 10240, 8, 2, 256, 262144, True, window=512, global_every=6,
        global_head=512, shared_kv_layers=18, per_layer_width=256,
    ),
    "gemma-4-26b-a4b": Shape(
        "gemma4", 30, 2816, 2112, 16, 8, 256, 262144, True, 1e6, 128, 8, 704,
        window=1024, global_every=6, global_head=512, global_kv_heads=2,
    ),
}  # fmt: skip


def shrink(s: Shape) -> Shape:
    """Keep head sizes, the GQA ratio and whether rows are a multiple of 256."""

    def narrow(n: int) -> int:
        return n and (512 if n % 256 == 0 else 352)

    divisor = math.gcd(s.kv_heads, s.global_kv_heads or s.kv_heads)
    divisor = divisor // 2 if divisor % 2 == 0 and not s.global_kv_heads else divisor
    return replace(
        s,
        layers=6 if s.shared_kv_layers else 4,
        width=s.heads // divisor * s.head if s.arch.startswith("qwen2") else narrow(s.width),
        ffn=narrow(s.ffn),
        expert_ffn=narrow(s.expert_ffn),
        heads=s.heads // divisor,
        kv_heads=s.kv_heads // divisor,
        global_kv_heads=s.global_kv_heads // divisor,
        vocab=2003,
        experts=min(s.experts, 16),
        window=min(s.window, 24),
        global_every=min(s.global_every, 2),
        shared_kv_layers=min(s.shared_kv_layers, 2),
    )


@dataclass(frozen=True)
class Format:
    """A block format. Every field but the f16 scales may hold any bits."""

    type_id: int
    block: int
    size: int
    spread: float = 1.0  # RMS of a random block whose scale is 1
    scales: tuple[tuple[int, float], ...] = ()  # (byte offset, multiple of the scale)


FORMATS = {
    "f32": Format(0, 1, 4),
    "f16": Format(1, 1, 2),
    "bf16": Format(30, 1, 2),
    "q4_0": Format(2, 32, 18, 4.6, ((0, 1),)),
    "q4_1": Format(3, 32, 20, 4.6, ((0, 1), (2, -7.5))),
    "q5_0": Format(6, 32, 22, 9.2, ((0, 1),)),
    "q5_1": Format(7, 32, 24, 9.2, ((0, 1), (2, -15.5))),
    "q8_0": Format(8, 32, 34, 74, ((0, 1),)),
    "q2_k": Format(10, 256, 84, 13.9, ((80, 1), (82, 1.5))),
    "q3_k": Format(11, 256, 110, 43, ((108, 1),)),
    "q4_k": Format(12, 256, 144, 258, ((0, 1), (2, 7.5))),
    "q5_k": Format(13, 256, 176, 527, ((0, 1), (2, 15.5))),
    "q6_k": Format(14, 256, 210, 1366, ((208, 1),)),
    "iq4_nl": Format(20, 32, 18, 68, ((0, 1),)),
    "iq4_xs": Format(23, 256, 136, 1258, ((0, 1),)),
    "mxfp4": Format(39, 32, 17, 2.93),
}
# What stands in where a row is no multiple of 256, as in published files.
NARROW_ROW_FORMAT = {
    "q2_k": "q4_0", "q3_k": "q4_0", "q4_k": "q5_0", "q5_k": "q5_1", "q6_k": "q8_0", "iq4_xs": "iq4_nl",
}  # fmt: skip


@dataclass(frozen=True)
class Tensor:
    name: str
    dims: tuple[int, ...]  # row length first
    format: str
    std: float
    mean: float = 0.0

    @property
    def size(self) -> int:
        f = FORMATS[self.format]
        return math.prod(self.dims) // f.block * f.size


def choose_format(quant: str, name: str, row: int, layer: int, layers: int) -> str:
    """The per-tensor mix that published files of each kind use."""
    chosen = quant
    if quant == "mxfp4":
        chosen = "mxfp4" if name.endswith("_exps") else "q8_0"
    elif quant in ("q4_0", "q4_k_m") and name == "output":
        chosen = "q6_k"
    elif quant == "q4_k_m":
        eighth = layers // 8
        favoured = layer < eighth or layer >= 7 * layers // 8 or (layer - eighth) % 3 == 2
        chosen = "q6_k" if favoured and name.startswith(("attn_v", "ffn_down")) else "q4_k"
    return NARROW_ROW_FORMAT[chosen] if row % FORMATS[chosen].block else chosen


def is_global(s: Shape, layer: int) -> bool:
    return not s.global_every or (layer + 1) % s.global_every == 0


def owns_kv(s: Shape, layer: int) -> bool:
    return layer < s.layers - s.shared_kv_layers


def layer_kv_heads(s: Shape, layer: int) -> int:
    return s.global_kv_heads if s.global_kv_heads and is_global(s, layer) else s.kv_heads


def layer_ffn(s: Shape, layer: int) -> int:
    return s.ffn * (2 if s.wide_shared_ffn and not owns_kv(s, layer) else 1)


def layer_tensors(s: Shape, quant: str, layer: int) -> Iterator[Tensor]:
    gemma, oss = s.arch == "gemma4", s.arch == "gpt-oss"
    head = s.global_head if s.global_head and is_global(s, layer) else s.head
    q_width, kv_width = head * s.heads, head * layer_kv_heads(s, layer)
    branch = 1.4 / math.sqrt(s.layers)  # keeps each token distinct, so routing stays spread

    def vector(name: str, *dims: int, mean: float = 1.0, std: float = 0.0) -> Tensor:
        return Tensor(f"blk.{layer}.{name}", dims, "f32", std or 0.1 * mean, mean)

    def linear(name: str, *dims: int, gain: float = 1.0, bias: bool = oss) -> Iterator[Tensor]:
        kind = "f32" if name == "ffn_gate_inp" else choose_format(quant, name, dims[0], layer, s.layers)
        yield Tensor(f"blk.{layer}.{name}.weight", dims, kind, gain / math.sqrt(dims[0]))
        if bias:
            yield vector(f"{name}.bias", *dims[1:], mean=0, std=0.1 * gain)

    def mlp(suffix: str, inner: int, *experts: int) -> Iterator[Tensor]:
        if gemma and experts:
            yield from linear("ffn_gate_up_exps", s.width, 2 * inner, *experts)
            yield vector("ffn_down_exps.scale", *experts)
        else:
            yield from linear(f"ffn_gate{suffix}", s.width, inner, *experts)
            yield from linear(f"ffn_up{suffix}", s.width, inner, *experts)
        yield from linear(f"ffn_down{suffix}", inner, s.width, *experts, gain=branch)

    qkv_bias = oss or s.arch in ("qwen2", "qwen2moe")
    qk_norm = gemma or s.arch in ("qwen3", "qwen3moe")
    qk_gain = 1.2 / (head**0.25 if gemma else 1)  # Gemma 4 does not scale its scores
    yield vector("attn_norm.weight", s.width)
    yield from linear("attn_q", s.width, q_width, gain=1.2, bias=qkv_bias)
    if qk_norm:
        yield vector("attn_q_norm.weight", head, mean=qk_gain)
    if owns_kv(s, layer):
        yield from linear("attn_k", s.width, kv_width, gain=1.2, bias=qkv_bias)
        if qk_norm:
            yield vector("attn_k_norm.weight", head, mean=qk_gain)
        if not (s.global_kv_heads and is_global(s, layer)):  # there V is K
            yield from linear("attn_v", s.width, kv_width, bias=qkv_bias)
    yield from linear("attn_output", q_width, s.width, gain=branch)
    if oss:
        yield vector("attn_sinks.weight", s.heads, mean=2, std=1)
    ffn_gain = s.last_ffn_gain if layer == s.layers - 1 else 1.0
    yield vector("post_attention_norm.weight" if oss else "ffn_norm.weight", s.width, mean=ffn_gain)

    if s.experts:
        yield from linear("ffn_gate_inp", s.width, s.experts, gain=math.sqrt(s.width) if gemma else 1)
        yield from mlp("_exps", s.expert_ffn, s.experts)
    if gemma or not s.experts:
        yield from mlp("", layer_ffn(s, layer))
    if s.arch == "qwen2moe":
        yield vector("ffn_gate_inp_shexp.weight", s.width, mean=0, std=s.width**-0.5)
        yield from mlp("_shexp", s.ffn)

    if gemma:
        yield vector("post_attention_norm.weight", s.width, mean=branch / 2)
        yield vector("post_ffw_norm.weight", s.width, mean=branch)
        yield vector("layer_output_scale.weight", 1, std=0.03)
    if gemma and s.experts:
        for name in ("ffn_gate_inp.scale", "pre_ffw_norm_2.weight", "post_ffw_norm_1.weight", "post_ffw_norm_2.weight"):
            yield vector(name, s.width)
    if s.per_layer_width:
        yield from linear("inp_gate", s.width, s.per_layer_width)
        yield from linear("proj", s.per_layer_width, s.width)
        yield vector("post_norm.weight", s.width, mean=branch / 2)


def model_tensors(s: Shape, quant: str) -> Iterator[Tensor]:
    def table(name: str, role: str, row: int, std: float) -> Tensor:
        return Tensor(f"{name}.weight", (row, s.vocab), choose_format(quant, role, row, 0, s.layers), std)

    unit = s.width**-0.5
    embedding = unit if s.arch == "gemma4" else 0.15 if s.tied else 1.0
    yield table("token_embd", "output" if s.tied else "token_embd", s.width, embedding)
    if not s.tied:
        yield table("output", "output", s.width, 2 * unit)
    # Zero mean, or a tied model would only ever predict its own input.
    yield Tensor("output_norm.weight", (s.width,), "f32", 2 * unit / embedding if s.tied else 1.0)
    if s.arch == "gemma4" or s.rope_factors:
        yield Tensor("rope_freqs.weight", ((s.global_head or s.head) // 2,), "f32", 0.1, 1.5)
    if s.per_layer_width:
        all_layers = s.per_layer_width * s.layers
        yield table("per_layer_token_embd", "token_embd", all_layers, s.per_layer_width**-0.5)
        yield Tensor("per_layer_model_proj.weight", (s.width, all_layers), "bf16", 1.0)
        yield Tensor("per_layer_proj_norm.weight", (s.per_layer_width,), "f32", 0.1, 1.0)
    for layer in range(s.layers):
        yield from layer_tensors(s, quant, layer)


def architecture_keys(s: Shape) -> dict[str, Any]:
    layers = range(s.layers)
    head = s.global_head or s.head
    keys: dict[str, Any] = {
        "block_count": s.layers,
        "context_length": 131072,
        "embedding_length": s.width,
        "feed_forward_length": [layer_ffn(s, i) for i in layers] if s.wide_shared_ffn else s.ffn,
        "attention.head_count": s.heads,
        "attention.head_count_kv": [layer_kv_heads(s, i) for i in layers] if s.global_kv_heads else s.kv_heads,
        "attention.key_length": head,
        "attention.value_length": head,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.dimension_count": head,
        "rope.freq_base": s.rope_base,
    }
    if s.experts:
        keys |= {"expert_count": s.experts, "expert_used_count": s.experts_used}
        keys["feed_forward_length" if s.arch == "llama" else "expert_feed_forward_length"] = s.expert_ffn
    if s.window:
        keys["attention.sliding_window"] = s.window
    if s.rope_linear:
        keys |= {"rope.scaling.type": "linear", "rope.scaling.factor": float(s.rope_linear)}
    if s.rope_yarn:
        keys |= {"rope.scaling.type": "yarn", "rope.scaling.factor": float(s.rope_yarn)}
        keys["rope.scaling.original_context_length"] = s.rope_original_context
    if s.arch == "qwen2moe":
        keys["expert_shared_feed_forward_length"] = s.ffn
    if s.arch == "gemma4":
        keys |= {
            "attention.sliding_window_pattern": [not is_global(s, i) for i in layers],
            "attention.shared_kv_layers": s.shared_kv_layers,
            "attention.key_length_swa": s.head,
            "attention.value_length_swa": s.head,
            "rope.dimension_count_swa": s.head,
            "rope.freq_base_swa": 1e4,
            "embedding_length_per_layer_input": s.per_layer_width,
            "final_logit_softcapping": 30.0,
        }
    return {f"{s.arch}.{key}": value for key, value in keys.items()}


def tokenizer_keys(vocab: int) -> dict[str, Any]:
    """A SentencePiece vocabulary of all short lower-case words, with byte fallback."""
    special = ["<unk>", "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)]
    words = ("".join(letters) for n in count(1) for letters in product(ascii_lowercase, repeat=n))
    pieces = chain(["\u2581"], (piece for word in words for piece in (word, "\u2581" + word)))
    return {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": special + list(islice(pieces, vocab - len(special))),
        "tokenizer.ggml.scores": [-float(i) for i in range(vocab)],
        "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256 + [1] * (vocab - len(special)),
        "tokenizer.ggml.unknown_token_id": 0,
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": 2,
        "tokenizer.chat_template": "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
        "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}",
    }


def encode_string(text: str) -> bytes:
    data = text.encode()
    return struct.pack("<Q", len(data)) + data


def encode_value(value: Any) -> bytes:
    """The GGUF type tag and the value. Integers are u32 alone and i32 in arrays."""
    items = value if isinstance(value, list) else [value]
    integer = (5, "i") if isinstance(value, list) else (4, "I")
    tag, code = {int: integer, float: (6, "f"), bool: (7, "?"), str: (8, "")}[type(items[0])]
    body = struct.pack(f"<{len(items)}{code}", *items) if code else b"".join(map(encode_string, items))
    return (struct.pack("<IIQ", 9, tag, len(items)) if isinstance(value, list) else struct.pack("<I", tag)) + body


def random_blocks(t: Tensor, blocks: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    f = FORMATS[t.format]
    if f.block == 1:
        values = rng.normal(t.mean, t.std, blocks).astype(np.float32)
        if t.format == "bf16":
            return (values.view(np.uint32) >> 16).astype(np.uint16).view(np.uint8)
        return values.astype(np.float16 if t.format == "f16" else np.float32).view(np.uint8)
    data = rng.integers(0, 256, (blocks, f.size), dtype=np.uint8)
    scale = t.std / f.spread * rng.uniform(0.6, 1.35, blocks)
    if t.format == "mxfp4":
        data[:, 0] = np.rint(np.log2(scale)) + 127
    if t.format == "q8_0":
        data[data == 0x80] = 0  # quantizers never write -128
    scale *= rng.choice([-1, 1], blocks)
    for offset, multiple in f.scales:
        data[:, offset : offset + 2] = (scale * multiple).astype(np.float16).view(np.uint8).reshape(-1, 2)
    return data.reshape(-1)


def write_model(
    out: BinaryIO, keys: dict[str, Any], tensors: list[Tensor], rng: np.random.Generator, hollow: bool = False
) -> None:
    out.write(struct.pack("<4sIQQ", b"GGUF", 3, len(tensors), len(keys)))
    for key, value in keys.items():
        out.write(encode_string(key) + encode_value(value))
    offset = 0
    for t in tensors:
        layout = f"<I{len(t.dims)}QIQ"
        out.write(encode_string(t.name) + struct.pack(layout, len(t.dims), *t.dims, FORMATS[t.format].type_id, offset))
        offset += t.size + -t.size % ALIGNMENT

    pools: dict[tuple[str, float], NDArray[np.uint8]] = {}
    for t in tensors:
        out.write(bytes(-out.tell() % ALIGNMENT))
        block = FORMATS[t.format].size
        if hollow and t.size > LARGEST_SOLID:
            out.seek(out.truncate(out.tell() + t.size))
            continue
        if t.size <= 2 << 20:
            out.write(random_blocks(t, t.size // block, rng).data)
            continue
        if (t.format, t.std) not in pools:
            pools[t.format, t.std] = random_blocks(t, POOL_BYTES // block, rng)
        pool, left = pools[t.format, t.std], t.size
        while left:
            start = int(rng.integers(len(pool) // block // 2)) * block
            left -= out.write(pool[start : start + left].data)
    out.write(bytes(-out.tell() % ALIGNMENT))


def bytes_per_token(s: Shape, tensors: list[Tensor]) -> int:
    """Weight bytes that one decoded token has to read: bandwidth over this is the speed limit."""
    lookups = {"per_layer_token_embd.weight"} | (set() if s.tied else {"token_embd.weight"})
    return sum(
        t.size * s.experts_used // s.experts if "_exps" in t.name else t.size for t in tensors if t.name not in lookups
    )


def kv_bytes_per_token(s: Shape, depth: int, kv: str) -> int:
    """KV cache bytes that one decoded token has to read at this depth."""
    values = 0
    for layer in range(s.layers):
        positions, head = (depth, s.global_head or s.head) if is_global(s, layer) else (min(depth, s.window), s.head)
        values += 2 * positions * head * layer_kv_heads(s, layer)
    return values // FORMATS[kv].block * FORMATS[kv].size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", choices=PRESETS)
    parser.add_argument("quant", choices=[*FORMATS, "q4_k_m"])
    parser.add_argument("output")
    parser.add_argument("--tiny", action="store_true", help="a few megabytes, for logit comparisons")
    parser.add_argument("--hollow", action="store_true", help="large tensors are holes, which take no time or disk")
    parser.add_argument("--set", action="append", default=[], metavar="FIELD=VALUE", help="override a Shape field")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    shape = shrink(PRESETS[args.preset]) if args.tiny else PRESETS[args.preset]
    shape = replace(shape, **{k: ast.literal_eval(v) for k, v in (item.split("=") for item in args.set)})
    keys = {"general.architecture": shape.arch, "general.name": f"{args.preset} (random weights)"}
    tensors = list(model_tensors(shape, args.quant))
    with open(args.output, "wb") as out:
        rng = np.random.default_rng(args.seed)
        write_model(out, keys | architecture_keys(shape) | tokenizer_keys(shape.vocab), tensors, rng, args.hollow)
    total = sum(t.size for t in tensors)
    print(f"{args.output}: {total / 1e9:.3f} GB, {bytes_per_token(shape, tensors) / 1e9:.3f} GB read per token")


if __name__ == "__main__":
    main()
