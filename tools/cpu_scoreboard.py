#!/usr/bin/env python3
"""Time Clove's CPU backend beside llama.cpp's on full-size models. Needs numpy.

  cpu_scoreboard.py "build/clove bench --device cpu" "llama-bench -fa 1"

Shared machines are noisy, so the two take turns, and each figure is a median.
llama.cpp must be built for the machine: conda-forge's is many times slower.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

TOOLS = Path(__file__).resolve().parent
MODELS = [
    "llama-3.2-1b q4_0",
    "llama-3.2-1b q8_0",
    "qwen3-0.6b q4_k_m",
    "gemma-4-e2b q4_k_m",
    "qwen3-30b-a3b q4_k_m --set layers=8 --set experts=32",
]
TESTS = {"pp256": "-p 256 -n 0 -r 1", "pp4": "-p 4 -n 0 -r 5", "tg16": "-p 0 -n 16 -r 1"}


def samples(engine: list[str], model: Path, flags: str, threads: int) -> list[float]:
    command = [*engine, "-m", str(model), *flags.split(), "-t", str(threads), "-o", "jsonl"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stderr[-600:]}\n{engine[0]} ended with status {done.returncode}")
    return [float(speed) for speed in json.loads(done.stdout)["samples_ts"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clove", type=shlex.split)
    parser.add_argument("peer", type=shlex.split)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3, help="of generation and short prompts; pp256 takes one")
    args = parser.parse_args()

    for name in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / "model.gguf"
            preset, quant, *changes = name.split()
            synth = [sys.executable, str(TOOLS / "synth_gguf.py"), preset, quant, str(model), *changes]
            subprocess.run(synth, check=True, stdout=subprocess.DEVNULL)
            for test, flags in TESTS.items():
                ours: list[float] = []
                theirs: list[float] = []
                for _ in range(1 if test == "pp256" else args.rounds):
                    ours += samples(args.clove, model, flags, args.threads)
                    theirs += samples(args.peer, model, flags, args.threads)
                speed, peer = statistics.median(ours), statistics.median(theirs)
                print(f"{name:56}{test:8}{speed:8.1f}{peer:8.1f}{speed / peer:7.2f}", flush=True)


if __name__ == "__main__":
    main()
