#!/usr/bin/env python3
"""Run parity.py over tiny models that cover every pair of family, format or cache type, and batch size. Needs numpy.

Arguments that this script does not know go to `clove logits`, for instance `--features portable`.
See parity.py for LLAMA_PREFIX, and for filling a --references folder with `-` as the executable.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import synth_gguf

TOOLS = Path(__file__).resolve().parent
QUANTS = [*synth_gguf.FORMATS, "q4_k_m"]
DENSE = ["llama-3.1-8b", "qwen2.5-0.5b", "qwen3-0.6b"]
WITH_EXPERTS = {"mixtral-8x7b": 2, "qwen1.5-moe-a2.7b": 4, "qwen3-30b-a3b": 8}  # and how many a token takes
WITH_WINDOWS = ["gemma-4-e2b q4_k_m", "gpt-oss-20b mxfp4", "gemma-4-26b-a4b q4_k_m", "gemma-4-e4b q4_0"]
CACHES = ["f16", "q8_0", "q4_0"]
ROUTES = ["prefill=gpu,decode=cpu", "prefill=cpu,decode=gpu", "attention=cpu", "decode=cpu,attention=gpu"]


class Case(NamedTuple):
    model: str  # arguments of synth_gguf.py
    run: str  # arguments of parity.py


def pairwise(families: list[str], batches: list[int]) -> Iterator[Case]:
    for i, quant in enumerate(QUANTS):
        for j, batch in enumerate(batches):
            family = families[(i + j) % len(families)]
            # Rows that are no multiple of 256 would get another format in place of a K-quant.
            wide = {"qwen2.5-0.5b": " --set width=512 --set heads=8", "qwen1.5-moe-a2.7b": " --set expert_ffn=256"}
            changes = wide.get(family, "") if i >= QUANTS.index("q2_k") else ""
            yield Case(f"{family} {quant}{changes}", f"--length 75 -ub {batch}")


def cases() -> Iterator[Case]:
    yield from pairwise(DENSE, [1, 5, 512])
    yield Case("llama-3.1-8b q4_0", "--length 1100 --prefill 1030")
    yield Case("qwen3-0.6b q8_0", "--length 1100 --prefill 1030 --max-buffer 1M")
    yield Case("llama-3.1-8b q4_0 --set last_ffn_gain=200", "-ub 1")
    yield Case("llama-3.1-8b q8_0 --set last_ffn_gain=200", "-ub 512")
    yield Case("qwen3-0.6b f16 --set rope_yarn=4 --set rope_original_context=64", "-ub 512")
    yield Case("llama-3.2-1b f16 --set rope_linear=4", "-ub 5")

    yield from pairwise(list(WITH_EXPERTS), [1, 5, 33, 512])
    yield Case("qwen3-30b-a3b q4_k_m", "--length 1100 --prefill 1030")
    yield Case("mixtral-8x7b q4_0 --set last_ffn_gain=200 --set experts=2", "-ub 512")
    # Where routing has no choice, the check is as strict as for dense models.
    for family, used in WITH_EXPERTS.items():
        yield Case(f"{family} q8_0 --set experts={used}", "--prefill 70")
        yield Case(f"{family} q8_0 --set experts={used}", "-ub 33")

    for i, model in enumerate(WITH_WINDOWS):
        for j, batch in enumerate([1, 5, 33, 512]):
            yield Case(model, f"--length 150 --kv {CACHES[(i + j) % 3]} -ub {batch}")
        yield Case(model, f"--length 1100 --prefill 1030 --kv {CACHES[i % 3]}")
    for i, cache in enumerate(CACHES):
        yield Case("gpt-oss-20b mxfp4 --set experts=4", f"--kv {cache} {['--prefill 70', '-ub 33', '-ub 5'][i]}")
        yield Case("gemma-4-26b-a4b q8_0 --set experts=8", f"--kv {cache} {['-ub 33', '-ub 5', '--prefill 70'][i]}")
    yield Case("gemma-4-e4b q8_0 --set per_layer_width=0 --set shared_kv_layers=0 --set last_ffn_gain=200", "-ub 33")
    yield Case("gemma-4-e2b f16 --set window=200", "--length 1100 --prefill 1030 -ub 100 --max-buffer 2M")
    yield Case("llama-3.1-8b q8_0", "--length 1100 --prefill 1030 --kv q8_0")
    yield Case("qwen3-0.6b q8_0", "--length 1100 --prefill 1030 --kv q4_0")


def with_routes(plain: Iterator[Case]) -> Iterator[Case]:
    """Cases with both a prompt and a reply take each route, and the others take them in turn."""
    for i, case in enumerate(plain):
        for route in ROUTES if "--prefill" in case.run else [ROUTES[(i + i // len(ROUTES)) % len(ROUTES)]]:
            yield Case(case.model, f"{case.run} --route {route}")
    yield Case("qwen3-30b-a3b q4_k_m", "--prefill 70 -c 128 --device-memory 22M")
    yield Case("gemma-4-e2b q4_k_m", "--prefill 70 -ngl 3")
    yield Case("gpt-oss-20b mxfp4", "--prefill 70 --n-cpu-moe 2")


def check(case: Case, clove: str, more: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.gguf"
        preset, quant, *changes = case.model.split()
        synth = [sys.executable, str(TOOLS / "synth_gguf.py"), preset, quant, str(model), "--tiny", *changes]
        subprocess.run(synth, check=True, stdout=subprocess.DEVNULL)
        parity = [sys.executable, str(TOOLS / "parity.py"), clove, str(model), *case.run.split(), *more]
        done = subprocess.run(parity, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    print(done.stdout.replace(model.name, case.model), end="", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("clove", help="the clove executable, or - to store the references and stop")
    parser.add_argument("--only", default="", help="a regular expression over 'preset quant flags'")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--routes", action="store_true", help="share each model out between GPU and CPU")
    args, more = parser.parse_known_args()

    every = with_routes(cases()) if args.routes else cases()
    chosen = [case for case in every if re.search(args.only, " ".join(case))]
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda case: check(case, args.clove, more), chosen))
    print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
