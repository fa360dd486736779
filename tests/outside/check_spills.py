#!/usr/bin/env python3
"""Compile the default kernels of the scoreboard's models for Intel and AMD GPUs, and fail if any spills registers or
keeps private data in memory. CLOVE_FULL_TESTS=1 takes more chips, every width of batch, and the quantized caches.

Usage: check_spills.py CLOVE, with ROCM_DEVICE_LIBS_PREFIX naming an installation of rocm-device-libs. It needs ocloc
and clang-22.
"""

import os
import re
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from programs import run

TOOLS = Path(__file__).resolve().parents[2] / "tools"
FULL = os.environ.get("CLOVE_FULL_TESTS") == "1"
CHIPS = ["tgllp", "gfx1103"] + ["dg2", "gfx906", "gfx1035", "gfx1201"] * FULL

# Debian's ocloc predates the Khronos dot product, and would call it as an unknown function. This is its instruction.
INTEL_DOT = """int __builtin_IB_dp4a_ss(int, int, int) __attribute__((const));
#define dot_4x8packed_ss_int(a, b) __builtin_IB_dp4a_ss(0, a, b)
"""

PROBE = """// -cl-std=CL1.2
kernel __attribute__((reqd_work_group_size(256, 1, 1))) void probe(global float* data, int count) {{
  data += get_global_id(0);
  float kept[{size}];
  _Pragma("unroll") for (int i = 0; i < {size}; ++i) kept[i] = data[256 * i];
  _Pragma("unroll 1") for (int turn = 0; turn < count; ++turn) {{
    _Pragma("unroll") for (int i = 0; i < {size}; ++i) kept[i] = fma(kept[i], data[turn], kept[(i + 1) % {size}]);
    {extra}
  }}
  _Pragma("unroll") for (int i = 0; i < {size}; ++i) data[256 * i] = kept[i];
}}
"""
FITTING = PROBE.format(size=8, extra="")
SPILLING = PROBE.format(size=300, extra="")
INDEXING = PROBE.format(size=8, extra="float many[2048]; many[(int)data[1]] = kept[0]; kept[1] = many[(int)data[2]];")


def options_of(source):
    return source.read_text().partition("\n")[0].removeprefix("// ")


def spills_on_intel(chip, source):
    """Spills, private arrays and stacks all appear among a thread's buffers, in the binary's YAML."""
    whole, binary = source.with_suffix(".whole"), source.with_suffix("")
    whole.write_text(INTEL_DOT + source.read_text())
    output = ["--format", "zebin", "-out_dir", binary.parent, "-output", binary.name, "-output_no_suffix"]
    run("ocloc", "compile", "-file", whole, "-device", chip, "-options", options_of(source), *output)
    text = binary.read_text(encoding="latin-1")
    if "simd_size:" not in text:
        sys.exit(f"ocloc does not describe {source.name}")
    buffers = re.search(r"^    per_thread_memory_buffers:\n((?:      .*\n)+)", text, re.MULTILINE)
    return " ".join(buffers[1].split()) if buffers else ""


def spills_on_amd(chip, source):
    libraries = Path(os.environ["ROCM_DEVICE_LIBS_PREFIX"]) / "lib/amdgcn/bitcode"
    target = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={chip}", f"--rocm-device-lib-path={libraries}"]
    text = run("clang-22", *target, *options_of(source).split(), "-O3", "-S", "-o", "-", source).stdout
    names = "vgpr_spill_count|sgpr_spill_count|private_segment_fixed_size|uses_dynamic_stack"
    figures = re.findall(rf"^ +\.({names}): +(\w+)$", text, re.MULTILINE)
    if len(figures) != len(names.split("|")):
        sys.exit(f"clang does not describe {source.name}")
    return ", ".join(f"{name} {value}" for name, value in figures if value not in ("0", "false"))


def spills(source):
    """What the program keeps in memory, in its compiler's words, or nothing. Its folder names its chip."""
    chip = source.parent.name
    return (spills_on_amd if chip.startswith("gfx") else spills_on_intel)(chip, source)


def check_detector(folder):
    folder.mkdir()
    for name, text in {"fitting": FITTING, "spilling": SPILLING, "indexing": INDEXING}.items():
        source = folder / f"{name}.cl"
        source.write_text(text)
        if bool(spills(source)) != (text != FITTING):
            sys.exit(f"On {folder.name}, the {name} probe is misjudged")


def write_sources(tool, folder):
    """Each distinct program, with the models that take it."""
    sys.path.insert(0, str(TOOLS))
    from scoreboard import MODELS

    users = defaultdict(list)
    model = folder / "model.gguf"
    for name, tests in MODELS.items():
        run(sys.executable, TOOLS / "synth_gguf.py", *name.split(":"), model, "--hollow")
        for cache in sorted({test.kv for test in tests}) if FULL else ["f16"]:
            paths = run(tool, model, cache, "all" if FULL else "usual", folder, *CHIPS).stdout.splitlines()
            if {Path(path).parent.name for path in paths} != set(CHIPS):
                sys.exit(f"{name} has no programs for some chip")
            for path in paths:
                users[Path(path)].append(f"{name}/{cache}")
    return users


def main():
    build = Path(sys.argv[1]).resolve().parent
    run("cmake", "--build", build, "--target", "kernel_sources")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(check_detector, (Path(scratch) / chip for chip in CHIPS)))
        users = write_sources(build / "kernel_sources", Path(scratch))
        found = {source: what for source, what in zip(users, pool.map(spills, users), strict=True) if what}
    for source, what in found.items():
        print(f"{source.parent.name}: {source.name} of {', '.join(users[source])}: {what}")
    spilling = Counter(source.parent.name for source in found)
    for chip, count in Counter(source.parent.name for source in users).items():
        print(f"{chip}: {spilling[chip]} of {count} programs spill")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
