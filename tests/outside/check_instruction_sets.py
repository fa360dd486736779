#!/usr/bin/env python3
"""Run the CPU's kernel tests on each instruction set: this machine's, and Arm's under qemu.

Usage: check_instruction_sets.py CLOVE, with ARM64_GCC_PREFIX naming an installation of gxx_impl_linux-aarch64. It
needs qemu-user.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from programs import build_for, run, under_qemu

NATIVE = Path(sys.argv[1]).resolve().parent / "tests/test_cpu"
FULL = os.environ.get("CLOVE_FULL_TESTS") == "1"

# Arm's variants differ only in their dot products, and emulated doubles make the references slow.
PRODUCTS = "Products.*"
EACH_KERNEL = "*" if FULL else "Products.*:Attending.*Size??:*Normed*:*AStep*:Resid*:Experts.AllAre*:*AGate*:*Greedy*"


def check(name, command, patterns, **env):
    output = run(
        "env", *(f"{key}={value}" for key, value in env.items()), *command, f"--gtest_filter={patterns}"
    ).stdout
    if f"Testing on CPU ({name}" not in output or "[       OK ]" not in output:
        sys.exit(f"{output}\nno test ran on {name}")
    print(*(line for line in output.splitlines() if line.startswith(("Testing on", "[  PASSED"))), flush=True)


arm = build_for("linux-arm64", "test_cpu") / "tests/test_cpu"
with ThreadPoolExecutor(os.cpu_count()) as threads:
    for done in [
        threads.submit(check, "NEON with dot products", [*under_qemu("neoverse-n1"), arm], EACH_KERNEL),
        threads.submit(check, "NEON with i8mm", [*under_qemu("max"), arm], PRODUCTS),
        threads.submit(check, "NEON,", [*under_qemu("cortex-a53"), arm], PRODUCTS),
        threads.submit(
            check, "AVX2", [NATIVE], "*.EveryHead*:*.InEachFormat", CLOVE_TEST_INSTRUCTIONS="AVX2", CLOVE_FULL_TESTS=1
        ),
        threads.submit(check, "SSSE3", [NATIVE], EACH_KERNEL, CLOVE_TEST_INSTRUCTIONS="SSSE3"),
    ]:
        done.result()
