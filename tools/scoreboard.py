#!/usr/bin/env python3
"""Time an engine on full-size models and print its speed over llama.cpp's. Needs numpy.

The engine is any command with llama-bench's flags and JSONL output:
  scoreboard.py "build/clove bench" --only 'llama-3.1-8b.*tg128'
  scoreboard.py "build/clove bench --features portable" --peer vulkan-int8
llama.cpp's figures come from peer-speeds.csv, for the card that nvidia-smi names.
"""

from __future__ import annotations

import argparse
import csv
import json
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import synth_gguf

TOOLS = Path(__file__).resolve().parent
DEPTH = 16384
READ_BANDWIDTH = {"H100": 3080e9, "H200": 4635e9}  # measured, bytes per second


class Test(NamedTuple):
    prompt: int = 0
    generate: int = 0
    depth: int = 0
    kv: str = "f16"

    @property
    def name(self) -> str:
        if self.depth:
            return f"tg{self.generate}@{self.depth}/{self.kv}"
        return f"pp{self.prompt}" if self.prompt else f"tg{self.generate}"


COMMON = [Test(512), Test(4096), Test(4), Test(8), Test(0, 128), Test(0, 64, DEPTH)]
QUANTIZED_KV = [Test(0, 64, DEPTH, kv) for kv in ("q8_0", "q4_0")]
MODELS = {
    "llama-3.2-1b:q8_0": COMMON,
    "llama-3.1-8b:q4_0": COMMON + QUANTIZED_KV,
    "gemma-4-e2b:q4_k_m": COMMON,
    "gemma-4-e4b:q4_0": COMMON + QUANTIZED_KV,
    "gpt-oss-20b:mxfp4": COMMON + QUANTIZED_KV,
    "qwen3-30b-a3b:q4_k_m": COMMON,
    "gemma-4-26b-a4b:q4_k_m": COMMON,
}


def bandwidth_share(card: str, name: str, test: Test, speed: float) -> float:
    """How much of the card's read bandwidth decoding at this speed uses."""
    preset, quant = name.split(":")
    shape = synth_gguf.PRESETS[preset]
    weights = synth_gguf.bytes_per_token(shape, list(synth_gguf.model_tensors(shape, quant)))
    return speed * (weights + synth_gguf.kv_bytes_per_token(shape, test.depth, test.kv)) / READ_BANDWIDTH[card]


def measure(engine: list[str], model: Path, tests: list[Test]) -> Iterator[tuple[Test, float]]:
    """Median tokens per second. Where the engine tries several settings, its best counts."""
    batches: dict[tuple[int, str, int], list[Test]] = defaultdict(list)
    for test in tests:
        repeats = 21 if 0 < test.prompt <= 16 else 3 if test.depth else 5
        batches[test.depth, test.kv, repeats].append(test)
    for (depth, kv, repeats), batch in batches.items():
        prompts = ",".join(str(t.prompt) for t in batch if t.prompt) or "0"
        generate = max(t.generate for t in batch)
        flags = f"-p {prompts} -n {generate} -d {depth} -ctk {kv} -ctv {kv} -r {repeats} -o jsonl".split()
        done = subprocess.run([*engine, "-m", str(model), *flags], capture_output=True, text=True)
        if done.returncode:
            print(done.stderr[-600:], file=sys.stderr)
        rows = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
        for test in batch:
            matching = (row for row in rows if (row["n_prompt"], row["n_gen"]) == test[:2])
            yield test, max((statistics.median(row["samples_ts"]) for row in matching), default=0.0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("engine", type=shlex.split)
    parser.add_argument("--peer", default="cuda", help="cuda, or vulkan-int8 (matrix units off)")
    parser.add_argument("--only", default="", help="a regular expression over 'preset:quant test'")
    parser.add_argument("--model", action="append", help="PRESET:QUANT, instead of the usual models")
    parser.add_argument("--scratch", default="/dev/shm", help="where each model is written, and then removed")
    parser.add_argument("--csv", type=argparse.FileType("a"), help="append card,model,test,speed rows")
    args = parser.parse_args()

    card = subprocess.check_output(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], text=True).split()[1]
    with (TOOLS / "peer-speeds.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if (row["peer"], row["card"]) == (args.peer, card)]
    peer_speeds = {(row["model"], row["test"]): float(row["tokens_per_second"]) for row in rows}

    speeds, ratios = [], []
    print(f"{card:24}{'test':18}{'tok/s':>9}{args.peer:>12}  ratio  bandwidth")
    for name, tests in (dict.fromkeys(args.model, COMMON) if args.model else MODELS).items():
        chosen = [test for test in tests if re.search(args.only, f"{name} {test.name}")]
        if not chosen:
            continue
        with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
            model = Path(folder) / "model.gguf"
            subprocess.run(
                [sys.executable, TOOLS / "synth_gguf.py", *name.split(":"), model],
                check=True,
                stdout=subprocess.DEVNULL,
            )
            for test, speed in measure(args.engine, model, chosen):
                peer = peer_speeds.get((name, test.name))
                speeds.append(speed)
                ratios += [speed / peer] if peer and speed else []
                comparison = f"{peer:12.0f}{speed / peer:7.2f}" if peer else " " * 19
                share = f"{bandwidth_share(card, name, test, speed):11.0%}" if test.generate else ""
                print(f"{name:24}{test.name:18}{speed:9.0f}{comparison}{share}", flush=True)
                if args.csv:
                    print(f"{card},{name},{test.name},{speed:.1f}", file=args.csv, flush=True)
    if ratios:
        print(f"{len(ratios)} ratios: lowest {min(ratios):.2f}, geometric mean {statistics.geometric_mean(ratios):.2f}")
    if not speeds or not all(speeds):
        print("FAIL: a row did not run, or none was chosen")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
