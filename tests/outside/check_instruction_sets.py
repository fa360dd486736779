#!/usr/bin/env python3
"""Run the CPU's kernel tests on each instruction set: this machine's, and Arm's under qemu.

Usage: check_instruction_sets.py CLOVE. It needs g++-aarch64-linux-gnu, qemu-user and GoogleTest's sources.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from programs import run

ROOT = Path(__file__).resolve().parents[2]
NATIVE = Path(sys.argv[1]).resolve().parent / "tests/test_cpu"
GOOGLE = Path("/usr/src/googletest")
FULL = os.environ.get("CLOVE_FULL_TESTS") == "1"

# Arm's variants differ only in their dot products, and emulated doubles make the references slow.
PRODUCTS = "Products.*"
EACH_KERNEL = "*" if FULL else "Products.*:Attending.*Size??:*Normed*:*AStep*:Resid*:Experts.AllAre*:*AGate*:*Greedy*"


def build_for_arm(folder, pool):
    """Highway and fmt serve as headers alone, so no Arm package but the compiler is needed."""
    for library in ("hwy", "fmt"):
        (folder / library).symlink_to(f"/usr/include/{library}")
    includes = [ROOT / "src", ROOT / "tests", folder]
    includes += [GOOGLE / part / end for part in ("googletest", "googlemock") for end in ("", "include")]
    layers = ["src/base", "src/gguf", "src/steps", "src/cpu", "src/placement", "tests/steps", "tests/cpu"]
    sources = [source for layer in layers for source in sorted((ROOT / layer).glob("*.cpp"))]
    sources += [GOOGLE / "googletest/src/gtest-all.cc", GOOGLE / "googlemock/src/gmock-all.cc"]
    sources += [GOOGLE / "googletest/src/gtest_main.cc"]
    compiler = ["aarch64-linux-gnu-g++", "-std=c++20", "-ffp-contract=off", "-march=armv8-a+crypto"]
    compiler += [f"-I{path}" for path in includes]

    def compile_one(source):
        made = folder / f"{source.parent.name}-{source.stem}.o"
        level = "-O2" if source.is_relative_to(ROOT / "src") else "-O0"
        run(*compiler, "-DFMT_HEADER_ONLY", level, "-c", source, "-o", made)
        return made

    run(*compiler, "-static", *pool.map(compile_one, sources), "-o", folder / "test_cpu")
    return folder / "test_cpu"


def check(name, command, patterns, **env):
    output = run(
        "env", *(f"{key}={value}" for key, value in env.items()), *command, f"--gtest_filter={patterns}"
    ).stdout
    if f"Testing on CPU ({name}" not in output or "[       OK ]" not in output:
        sys.exit(f"{output}\nno test ran on {name}")
    print(*(line for line in output.splitlines() if line.startswith(("Testing on", "[  PASSED"))), flush=True)


with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as threads:
    arm = build_for_arm(Path(scratch), threads)
    for done in [
        threads.submit(check, "NEON with dot products", ["qemu-aarch64", "-cpu", "neoverse-n1", arm], EACH_KERNEL),
        threads.submit(check, "NEON with i8mm", ["qemu-aarch64", "-cpu", "max", arm], PRODUCTS),
        threads.submit(check, "NEON,", ["qemu-aarch64", "-cpu", "cortex-a53", arm], PRODUCTS),
        threads.submit(
            check, "AVX2", [NATIVE], "*.EveryHead*:*.InEachFormat", CLOVE_TEST_INSTRUCTIONS="AVX2", CLOVE_FULL_TESTS=1
        ),
        threads.submit(check, "SSSE3", [NATIVE], EACH_KERNEL, CLOVE_TEST_INSTRUCTIONS="SSSE3"),
    ]:
        done.result()
