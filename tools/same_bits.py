#!/usr/bin/env python3
"""Check on tiny models of each family that neither the batch nor a draft changes a result. Needs numpy.

For each cache type, `clove logits` must give the same bits at each -ub from 1 to 16. `clove run` must give the same
512 tokens, greedy and seeded, with no drafts, with n-grams and with a draft model.
Arguments that this script does not know go to both, for instance `--features portable`.
"""

from __future__ import annotations

import argparse
import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from parity import run
from parity_set import CACHES, DENSE, TOOLS, WITH_EXPERTS, WITH_WINDOWS

MODELS = [
    *(f"{preset} {quant}" for preset, quant in zip(DENSE, ["q4_0", "q8_0", "q4_k_m"], strict=True)),
    *(f"{preset} {quant}" for preset, quant in zip(WITH_EXPERTS, ["q4_k", "q5_1", "q4_k_m"], strict=True)),
    *WITH_WINDOWS[:3],
]
LENGTH = 1100  # deep enough for a GPU to split the cache


def differing_batches(clove: str, flags: list[str], batches: list[int], output: Path) -> list[int]:
    def logits(batch: int) -> bytes:
        tokens = ",".join(str((i * i + i // 7) % 2000) for i in range(LENGTH))
        run(clove, "logits", *flags, "--tokens", tokens, "-ub", batch, "-o", output)
        return output.read_bytes()

    alone = logits(1)
    return [batch for batch in batches if logits(batch) != alone]


def drafting_faults(clove: str, flags: list[str], sampling: str, draft_model: Path) -> tuple[list[str], int]:
    """The kinds of draft that change the reply, and how many tokens were drafted."""
    command = [clove, "run", *flags, "-p", "a b c a b c a b", "-n", "512", "--ignore-eos", *sampling.split()]
    plain = run(*command, "--spec-type", "none").stdout
    replies = {"ngram": run(*command), "model": run(*command, "--spec-type", "draft-simple", "-md", draft_model)}
    counts = re.findall(r"of (\d+) drafted", "".join(done.stderr for done in replies.values()))
    return [kind for kind, done in replies.items() if done.stdout != plain], sum(map(int, counts))


def check(model: str, cache: str, clove: str, batches: list[int], more: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "model.gguf"
        run(sys.executable, TOOLS / "synth_gguf.py", *model.split(), file, "--tiny")
        flags = ["-m", str(file), "-ctk", cache, "-ctv", cache, *more]
        faults = [f"-ub {batch}" for batch in differing_batches(clove, flags, batches, Path(folder) / "logits.npy")]
        drafted = 0
        for sampling in ("--temp 0", "--seed 1 --top-k 2"):
            kinds, count = drafting_faults(clove, flags, sampling, file)
            faults += [f"{kind} drafts with {sampling}" for kind in kinds]
            drafted += count
    faults += [] if drafted else ["nothing was drafted"]
    print(f"{'FAIL' if faults else 'PASS'} {model}, {cache} cache, {drafted} tokens drafted", *faults, sep="; ")
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("clove")
    parser.add_argument("--only", default="", help="a regular expression over 'preset quant cache'")
    parser.add_argument("--batches", type=int, nargs="+", default=list(range(2, 17)))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args, more = parser.parse_known_args()

    cases = [(model, cache) for model in MODELS for cache in CACHES if re.search(args.only, f"{model} {cache}")]
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda case: check(case[0], case[1], args.clove, args.batches, more), cases))
    print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
