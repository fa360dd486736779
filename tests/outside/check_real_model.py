#!/usr/bin/env python3
"""Run the README's model, and compare its perplexity with llama.cpp's.

Usage: check_real_model.py CLOVE, with LLAMA_PREFIX naming a llama.cpp installation.
"""

import os
import re
import sys
import tempfile
import unittest
from pathlib import Path

from programs import run

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "/usr/share/common-licenses/GPL-3"


def perplexity(*command):
    done = run(*command, "-f", TEXT, "-c", 256, "--chunks", 4)
    return float(re.search(r"Final estimate: PPL = ([\d.]+)", done.stdout + done.stderr)[1])


class RealModel(unittest.TestCase):
    clove = None

    @classmethod
    def setUpClass(cls):
        cls.cache = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.model = ["-hf", REPOSITORY, "--cache-dir", cls.cache]

    def test_it_completes_a_sentence(self):
        for device in ("cpu", "opencl"):
            flags = ["-p", "The capital of France is", "-n", 8, "--temp", 0, "--device", device]
            self.assertIn("Paris", run(self.clove, "run", *self.model, *flags).stdout)

    def test_drafts_do_not_change_a_reply(self):
        prompt = Path(TEXT).read_text(encoding="utf-8")[:1000]
        flags = ["-p", prompt + prompt[:100], "-n", 512, "--ignore-eos", "--device", "cpu"]
        for sampling in (["--temp", 0], ["--seed", 1]):
            plain, drafted = (
                run(self.clove, "run", *self.model, *flags, *sampling, *drafts)
                for drafts in (["--spec-type", "none"], ["-hfd", REPOSITORY])
            )
            self.assertEqual(drafted.stdout, plain.stdout)
            self.assertRegex(drafted.stderr, r"; [1-9]\d* of \d+ drafted")

    def test_perplexity_is_within_one_percent_of_llama_cpps(self):
        ours = perplexity(self.clove, "perplexity", *self.model)
        (file,) = self.cache.rglob("*.gguf")
        theirs = perplexity(Path(os.environ["LLAMA_PREFIX"]) / "bin/llama-perplexity", "-m", file)
        print(f"perplexity: clove {ours}, llama.cpp {theirs}")
        self.assertAlmostEqual(ours / theirs, 1, delta=0.01)


if __name__ == "__main__":
    RealModel.clove = Path(sys.argv.pop()).resolve()
    unittest.main()
