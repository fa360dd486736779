#!/usr/bin/env python3
"""Check `clove logits` against llama.cpp on one GGUF file. Needs numpy.

The exact answer is llama.cpp run on the same weights widened to f32, with an
f32 KV cache. Each engine's error is its KL divergence from that answer. Clove
passes when its error is of the size of llama.cpp's own on the quantized file.

LLAMA_PREFIX names a llama.cpp installation (bin/, lib/, include/), such as
  micromamba create -y -p DIR -c conda-forge llama.cpp=9222

For a machine without llama.cpp, first fill a --references folder on one that has
it (give `-` as the executable), and take that folder along. synth_gguf.py writes
the same model on both.

Arguments that this script does not know go to `clove logits`, for instance
`-ub 1` (the decode path), `-ub 5` (verification) or `--device cpu`.
`--length 1100 --prefill 1030` checks the path that is timed: a long prompt with
its unneeded work skipped, and then decoding at depth.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]

# Allowed error: a multiple of llama.cpp's own, plus a floor for f16 rounding.
MEDIAN_FACTOR, MEDIAN_FLOOR = 2.0, 2e-5
WORST_FACTOR, WORST_FLOOR = 5.0, 1e-3
# Rounding swaps near-tied experts, which moves that position a long way and later ones a little. So where
# routing has a choice the check is looser: run it also with `--set experts=N` equal to the experts used.
ROUTED_MEDIAN_FLOOR, ROUTED_OUTLIER, ROUTED_OUTLIER_SHARE = 5e-3, 3e-2, 0.15


def run(*command: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\n{Path(str(command[0])).name} ended with status {done.returncode}")
    if " fails on " in done.stderr or "verifies no drafts" in done.stderr:
        sys.exit(f"{done.stderr[-2000:]}\nClove fell back, which would hide a wrong kernel")
    return done


def peer_logits_program(prefix: Path) -> Path:
    source = Path(__file__).with_name("peer_logits.cpp")
    program = prefix / "bin" / "peer_logits"
    if not program.exists():
        lib = prefix / "lib"
        flags = [f"-I{prefix / 'include'}", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lllama", "-lggml", "-lggml-base"]
        unfinished = program.with_suffix(f".{os.getpid()}")  # other checks may run beside this one
        run("g++", "-O1", "-std=c++23", source, "-o", unfinished, *flags)
        unfinished.replace(program)
    return program


def log_softmax(logits: Floats) -> Floats:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def divergence(exact: Floats, other: Floats) -> Floats:
    """KL(exact || other) at each position."""
    p, q = log_softmax(exact), log_softmax(other)
    return np.asarray((np.exp(p) * (p - q)).sum(axis=1))


def count_of(what: bytes, model: bytes) -> int:
    """The u32 metadata value ARCH.WHAT_count, or 0."""
    key = b"." + what + b"_count\x04\0\0\0"
    at = model.find(key)
    return int.from_bytes(model[at + len(key) : at + len(key) + 4], "little") if at >= 0 else 0


def write_reference(path: Path, model: Path, ids: str, kv: str, scratch: Path) -> None:
    """Store the exact logits, and llama.cpp's own error on the quantized file."""
    prefix = Path(os.environ.get("LLAMA_PREFIX") or sys.exit("no stored reference, and no LLAMA_PREFIX: see --help"))

    def peer(file: Path, kv: str) -> Floats:
        run(peer_logits_program(prefix), file, ids, kv, scratch / "peer.f32")
        return np.fromfile(scratch / "peer.f32", np.float32).reshape(ids.count(",") + 1, -1)

    run(prefix / "bin" / "llama-quantize", "--allow-requantize", model, scratch / "wide.gguf", "f32")
    exact = peer(scratch / "wide.gguf", "f32")
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(f".{os.getpid()}.npz")
    np.savez(unfinished, exact=exact, peer_error=divergence(exact, peer(model, kv)))
    unfinished.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("clove", help="the clove executable, or - to store the reference and stop")
    parser.add_argument("model", type=Path)
    parser.add_argument("--length", type=int, default=77, help="tokens in the sequence")
    parser.add_argument("--kv", default="f16", choices=["f16", "q8_0", "q4_0"], help="KV cache type of both engines")
    parser.add_argument(
        "--prefill", type=int, help="take this many tokens as `clove run` takes a prompt, then decode the rest"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--text", type=Path, help="take the tokens from the start of this file, not at random")
    parser.add_argument("--references", type=Path, help="a folder that keeps llama.cpp's answers between runs")
    args, clove_args = parser.parse_known_args()
    ids = ",".join(map(str, np.random.default_rng(args.seed).integers(3, 2000, args.length)))
    if args.text:
        tokens = subprocess.check_output([args.clove, "tokenize", "-m", args.model, "-f", args.text, "--ids"])
        ids = ",".join(map(str, json.loads(tokens)[: args.length]))
    model_bytes = args.model.read_bytes()
    key = hashlib.sha256(model_bytes + f"{ids} {args.kv}".encode()).hexdigest()[:16]

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        reference = (args.references or scratch) / f"{key}.npz"
        if not reference.exists():
            write_reference(reference, args.model, ids, args.kv, scratch)
        if args.clove == "-":
            return 0
        with np.load(reference) as stored:
            exact, theirs = stored["exact"], stored["peer_error"]
        if args.prefill:
            exact, theirs = exact[args.prefill - 1 :], theirs[args.prefill - 1 :]
            clove_args += ["--prefill", str(args.prefill)]
        kv_flags = ["-ctk", args.kv, "-ctv", args.kv]
        run(
            args.clove, "logits", "-m", args.model, "--tokens", ids, "-o", scratch / "clove.npy", *kv_flags, *clove_args
        )
        logits = np.load(scratch / "clove.npy")

    if logits.shape != exact.shape or not np.isfinite(logits).all():
        sys.exit(f"FAIL: expected finite logits of shape {exact.shape}, got shape {logits.shape}")
    ours = divergence(exact, logits)
    if count_of(b"expert_used", model_bytes) < count_of(b"expert", model_bytes):
        passed = np.median(ours) <= MEDIAN_FACTOR * np.median(theirs) + ROUTED_MEDIAN_FLOOR
        passed &= np.mean(ours > ROUTED_OUTLIER) <= np.mean(theirs > ROUTED_OUTLIER) + ROUTED_OUTLIER_SHARE
    else:
        passed = np.median(ours) <= MEDIAN_FACTOR * np.median(theirs) + MEDIAN_FLOOR
        passed &= ours.max() <= WORST_FACTOR * theirs.max() + WORST_FLOOR
    print(
        f"{'ok' if passed else 'FAIL'} {args.model.name} {' '.join(clove_args)}: KL median/max"
        f" clove {np.median(ours):.1e}/{ours.max():.1e}, llama.cpp {np.median(theirs):.1e}/{theirs.max():.1e}"
    )
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
