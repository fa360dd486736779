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

with tempfile.TemporaryDirectory() as cache:
    # PoCL would compile each kernel a second time for its group size.
    env = os.environ | {"POCL_WORK_GROUP_SPECIALIZATION": "0"}
    command = [sys.executable, TOOLS / "parity_set.py", sys.argv[1], "--cache-dir", cache]
    sys.exit(subprocess.run(command, env=env, check=False).returncode)
