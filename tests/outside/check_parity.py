#!/usr/bin/env python3
"""Compare logits with llama.cpp's, over the pairwise set of tools/parity_set.py, on the default device.

Usage: check_parity.py CLOVE, with LLAMA_PREFIX naming a llama.cpp installation.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / "tools"

# All dense cases, and for experts each family, each batch size and the strict cases.
QUICK = r"^(llama|qwen2\.5|qwen3-0)|^\S+ q4_k_m --(set expert_ffn=256 --)?length 75|experts=\d --prefill|e2b q4_k_m.*1030|oss.*=4.*ub 33"
ONLY = "" if os.environ.get("CLOVE_FULL_TESTS") == "1" else QUICK

with tempfile.TemporaryDirectory() as cache:
    # PoCL would compile each kernel a second time for its group size.
    env = os.environ | {"POCL_WORK_GROUP_SPECIALIZATION": "0"}
    command = [sys.executable, TOOLS / "parity_set.py", sys.argv[1], "--only", ONLY, "--cache-dir", cache]
    sys.exit(subprocess.run(command, env=env, check=False).returncode)
