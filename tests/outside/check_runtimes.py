#!/usr/bin/env python3
"""Run kernel tests on Intel's CPU runtime, which has the Khronos dot product and shuffles, on PoCL 7.1 with
sub-groups of 128, and under Oclgrind.

Usage: check_runtimes.py CLOVE, with INTEL_OPENCL_PREFIX and NEW_POCL_PREFIX naming installations of intel-opencl-rt
and pocl-cpu.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLOVE = Path(sys.argv[1]).resolve()
INTEL = Path(os.environ["INTEL_OPENCL_PREFIX"])
NEW_POCL = Path(os.environ["NEW_POCL_PREFIX"])
FULL = os.environ.get("CLOVE_FULL_TESTS") == "1"

ON_INTEL = "*Multiplies*q2_k:Picking.Greedy*" + ":Experts.AScore*" * FULL
AS_A_GPU = "*Multiplies*q8_0:Attending.Normed*"
ON_MATRIX_STAND_INS = "*Multiplies*q4_k:Attending.CappedHeadsOfSize96"
WITHOUT_SHUFFLES = {"CLOVE_TEST_FEATURES": "baseline", "CLOVE_TEST_TUNING": "gpu"}  # so that the width is free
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
    print(*(line for line in output.splitlines() if line.startswith(("Testing on", "[  PASSED"))), flush=True)
    return done


def check_intel(patterns, **settings):
    icd = INTEL / "etc/OpenCL/vendors/intel-ocl-cpu.icd"
    env = {"OCL_ICD_VENDORS": str(icd), "LD_LIBRARY_PATH": str(INTEL / "lib")}
    if "int8 dot products, shuffles" not in run([CLOVE, "devices"], env).stdout:
        sys.exit("Intel's runtime is not used with its dot product and shuffles")
    run_tests(patterns, env | settings)


def check_widest_sub_groups():
    env = {
        "OCL_ICD_VENDORS": str(NEW_POCL / "etc/OpenCL/vendors/pocl.icd"),
        "LD_LIBRARY_PATH": str(NEW_POCL / "lib"),
        "PATH": f"{NEW_POCL / 'bin'}:{os.environ['PATH']}",
    }
    run_tests("Attending.Normed*:Attending.ADraft*", env | WITHOUT_SHUFFLES | {"CLOVE_TEST_WIDTH": "128"})


def check_oclgrind():
    """Its check for uninitialised values is left off: the check itself crashes."""
    env = {"OCL_ICD_VENDORS": "/usr/lib/oclgrind/liboclgrind-rt-icd.so", "OCLGRIND_NUM_THREADS": "1"}
    done = run_tests(UNDER_OCLGRIND, env | {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_CHECK_API": "1"})
    reports = [line for line in done.stderr.splitlines() if not line.endswith(" generated.")]
    if reports or "Testing on Oclgrind" not in done.stdout:
        sys.exit("\n".join(["Oclgrind did not run cleanly:", *reports[:60]]))


with ThreadPoolExecutor(os.cpu_count()) as pool:
    for check in [
        pool.submit(check_intel, ON_MATRIX_STAND_INS + ":Experts.Sixty*" * FULL, CLOVE_TEST_STAND_IN="matrix"),
        pool.submit(check_intel, "*" if FULL else AS_A_GPU, CLOVE_TEST_TUNING="gpu"),
        pool.submit(check_intel, ON_INTEL),
        *(
            pool.submit(check_intel, "Attending.Normed*", CL_CONFIG_CPU_VECTORIZER_MODE=width, **WITHOUT_SHUFFLES)
            for width in (["16", "32", "64"] if FULL else [])
        ),
        pool.submit(check_oclgrind),
        pool.submit(check_widest_sub_groups),
    ]:
        check.result()
