#!/usr/bin/env python3
"""Compare logits with llama.cpp's, over the pairwise set of tools/parity_set.py: on the CPU, on OpenCL, and on both.
Then check with tools/same_bits.py that batches and drafts change no result.

Usage: check_parity.py CLOVE, with LLAMA_PREFIX naming a llama.cpp installation.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / "tools"

# The kernel tests cover each format. PoCL spends its time compiling, so it takes the fewest models.
# llama.cpp takes 20 seconds for each long case.
SHORT = r"^(?!.*--length 1100).*(q4_k_m|gemma|gpt|--prefill|last_ffn_gain|rope_)"
ON_CPU = SHORT + r"|(8b q4_0|a3b q4_k_m|e2b q4_k_m|mxfp4) --length 1100"
ON_OPENCL = r"8b q4_0 --length 1100|e2b q4_k_m.*ub 512|oss.*=4.*ub 33"
ON_BOTH = r"8b q4_0 --length 1100|e2b q4_k_m.*ub 512"
FULL = os.environ.get("CLOVE_FULL_TESTS") == "1"

with tempfile.TemporaryDirectory() as cache:
    # PoCL would compile each kernel a second time for its group size, and vectorise it.
    env = os.environ | {"POCL_WORK_GROUP_SPECIALIZATION": "0", "POCL_WORK_GROUP_METHOD": "loops"}
    command = [sys.executable, TOOLS / "parity_set.py", sys.argv[1], "--cache-dir", cache, "--references", cache]
    for flags in (
        ["--device", "cpu", "--only", "" if FULL else ON_CPU],
        ["--device", "opencl", "--jobs", "3", "--only", "" if FULL else ON_OPENCL],
        ["--device", "opencl", "--routes", "--only", "" if FULL else ON_BOTH],
    ):
        if subprocess.run([*command, *flags], env=env, check=False).returncode != 0:
            sys.exit(1)

    command = [sys.executable, TOOLS / "same_bits.py", sys.argv[1], "--cache-dir", cache, "-t", "1"]
    quick = ["--device", "cpu", "--only", "8b.*f16$|30b.*q8_0$|e2b.*q4_0$", "--batches", "3", "16"]
    for flags in [["--device", "cpu"], ["--device", "opencl"]] if FULL else [quick]:
        if subprocess.run([*command, *flags], env=env, check=False).returncode != 0:
            sys.exit(1)
