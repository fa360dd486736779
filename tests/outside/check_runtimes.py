#!/usr/bin/env python3
"""Run kernel tests at each width of sub-groups and with each storage: on Intel's CPU runtime, which has the Khronos dot
product and shuffles and also poses as an Adreno and a Mali, on PoCL 3.1 and 7.1, and under Oclgrind.

Usage: check_runtimes.py CLOVE, with INTEL_OPENCL_PREFIX and NEW_POCL_PREFIX naming installations of intel-opencl-rt
and pocl-cpu.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

CLOVE = Path(sys.argv[1]).resolve()
INTEL = Path(os.environ["INTEL_OPENCL_PREFIX"])
NEW_POCL = Path(os.environ["NEW_POCL_PREFIX"])
FULL = os.environ.get("CLOVE_FULL_TESTS") == "1"

EACH_KERNEL = "EachKernel.*"
BOTH_PRODUCTS = "Projections.OneStepJoins*"
IMAGES = {"CLOVE_TEST_CHANGES": "images=1"}
ON_MATRIX_STAND_INS = "*Multiplies*q4_k:Attending.CappedHeadsOfSize96"
WITHOUT_SHUFFLES = {"CLOVE_TEST_FEATURES": "baseline", "CLOVE_TEST_TUNING": "gpu"}  # so that the width is free
# Intel's compiler takes minutes over wide tiles in wide sub-groups.
NARROW_TILES = ",".join(f"{m}.thread_columns=2,{m}.group_columns=16" for m in ("matmul", "paired_matmul"))
# Between them they run every kernel of the baseline form.
UNDER_OCLGRIND = (
    "Stages.*:Attending.Partly*:Attending.Splits*:Experts.AScore*:Resid*Each*:Projections.ANaN*:Picking.Logits*"
)


def run(command, env):
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{done.stdout[-6000:]}{done.stderr[-2000:]}")
    return done


def run_tests(patterns, env):
    done = run([CLOVE.parent / "tests/test_opencl", f"--gtest_filter={patterns}"], env | {"CLOVE_FULL_TESTS": "0"})
    output = done.stdout
    if output.count("[       OK ]") < len(patterns.split(":")):
        sys.exit(f"{output}\nsome of {patterns} name no test")
    print(*re.findall(r"Testing on .*|\d+ tests? from .* ran.*", output), patterns, sep="; ", flush=True)
    return done


def check_intel(patterns, **settings):
    icd = INTEL / "etc/OpenCL/vendors/intel-ocl-cpu.icd"
    env = {"OCL_ICD_VENDORS": str(icd), "LD_LIBRARY_PATH": str(INTEL / "lib")}
    if "int8 dot products, shuffles" not in run([CLOVE, "devices"], env).stdout:
        sys.exit("Intel's runtime is not used with its dot product and shuffles")
    run_tests(patterns, env | settings)


def check_widest_sub_groups(patterns, **settings):
    env = {
        "OCL_ICD_VENDORS": str(NEW_POCL / "etc/OpenCL/vendors/pocl.icd"),
        "LD_LIBRARY_PATH": str(NEW_POCL / "lib"),
        "PATH": f"{NEW_POCL / 'bin'}:{os.environ['PATH']}",
    }
    run_tests(patterns, env | WITHOUT_SHUFFLES | {"CLOVE_TEST_WIDTH": "128"} | settings)


def check_oclgrind(patterns, **settings):
    """Its check for uninitialised values is left off: the check itself crashes."""
    env = {"OCL_ICD_VENDORS": "/usr/lib/oclgrind/liboclgrind-rt-icd.so", "OCLGRIND_NUM_THREADS": "1"}
    done = run_tests(patterns, env | settings | {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_CHECK_API": "1"})
    reports = [line for line in done.stderr.splitlines() if not line.endswith(" generated.")]
    if reports or "Testing on Oclgrind" not in done.stdout:
        sys.exit("\n".join(["Oclgrind did not run cleanly:", *reports[:60]]))


def check_intel_width(width, images):
    check_intel(EACH_KERNEL, CLOVE_TEST_WIDTH=width, CLOVE_TEST_CHANGES=f"{NARROW_TILES},images={images}")


# The longest first. The Adreno has a width of 64 and the Mali one of 16, and both read images.
CHECKS = [
    partial(check_intel, EACH_KERNEL, CLOVE_TEST_STAND_IN="adreno", CLOVE_TEST_CHANGES=NARROW_TILES),
    partial(check_intel_width, "32", images=0),
    partial(check_intel, ON_MATRIX_STAND_INS + ":Experts.Sixty*" * FULL, CLOVE_TEST_STAND_IN="matrix"),
    partial(check_oclgrind, UNDER_OCLGRIND),
    partial(check_intel, EACH_KERNEL, CLOVE_TEST_STAND_IN="mali", CLOVE_TEST_CHANGES=NARROW_TILES),
    partial(run_tests, EACH_KERNEL, IMAGES | {"CLOVE_TEST_TUNING": "gpu", "POCL_WORK_GROUP_METHOD": "loops"}),
    partial(check_widest_sub_groups, f"{EACH_KERNEL}:Attending.ADraft*"),
    partial(check_widest_sub_groups, BOTH_PRODUCTS, **IMAGES),
    partial(check_oclgrind, BOTH_PRODUCTS, **IMAGES),
]
if FULL:
    CHECKS.append(partial(check_intel, "*", CLOVE_TEST_TUNING="gpu"))
    CHECKS += [partial(check_intel_width, *case) for case in [("16", 0), ("32", 1), ("64", 0)]]

with ThreadPoolExecutor(os.cpu_count()) as pool:
    list(pool.map(lambda check: check(), CHECKS))
