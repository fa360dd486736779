#!/usr/bin/env python3
"""Use the kernel cache, a pack, the example library, `check` and `tune` as a user does, on PoCL.

Usage: check_start_up.py CLOVE, with LLAMA_PREFIX naming a llama.cpp installation.
"""

import os
import shutil
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from programs import run

CLOVE = Path(sys.argv.pop(1)).resolve()
TOOLS = Path(__file__).resolve().parents[2] / "tools"
LIBRARY = CLOVE.parent / "example/libexample_kernels.so"


class StartUp(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        os.environ["POCL_WORK_GROUP_SPECIALIZATION"] = "0"  # or PoCL compiles each kernel twice
        cls.model = cls.synthesize("llama-3.2-1b", "q8_0", "layers=1")

    @classmethod
    def synthesize(cls, preset, quant, *changes):
        path = cls.folder / f"{preset}.gguf"
        run(sys.executable, TOOLS / "synth_gguf.py", preset, quant, path, "--tiny", *(f"--set={c}" for c in changes))
        return path

    def clove(self, *words, cache, model=None):
        where = ["-m", model or self.model, "--device", "opencl", "--cache-dir", self.folder / cache]
        return run(CLOVE, *words, *where, "-c", 100, "-ub", 32)

    def reply(self, *flags, cache, prompt="a b"):
        return self.clove("run", "-p", prompt, "-n", 9, "--temp", 0, "--spec-type", "none", "-v", *flags, cache=cache)

    def test_two_processes_at_once_leave_a_cache_that_needs_no_compiler(self):
        with ThreadPoolExecutor(2) as pool:
            first, second = pool.map(lambda _: self.reply(cache="shared"), range(2))
        warm = self.reply("--no-compile", cache="shared")
        self.assertIn("compiled ", first.stderr + second.stderr)
        self.assertNotRegex(first.stderr + second.stderr + warm.stderr, "fails|from source")
        self.assertNotRegex(warm.stderr, "compiled |checked ")
        self.assertEqual({first.stdout, second.stdout}, {warm.stdout})

    def test_a_pack_serves_any_batch_on_an_empty_cache_with_its_tuning(self):
        pack = self.folder / "model.pack"
        self.clove("tune", "--seconds", 1, "--tuning", "decode_flush=8", cache="builder")
        self.clove("kernels", "build", "-o", pack, cache="builder")
        self.assertRegex(run(CLOVE, "kernels", "list", pack).stdout, r"(?s)program .* matvec .*tuning .*decode_flush=8")
        for words in (1, 2, 5, 40):
            done = self.reply("--kernel-pack", pack, "--no-compile", cache="user", prompt=" ".join("a" * words))
            self.assertIn("decode_flush=8", done.stderr)
        table = self.clove("check", cache="builder").stdout
        self.assertRegex(table, r"\| qkv \| prompt 32 \| matmul \|.* right \|(?s:.*) 0 failed")

        shutil.copy(pack, "model.pack")
        with self.assertRaisesRegex(AssertionError, "would have to be compiled"):
            self.reply("--no-compile", cache="unasked")

    def test_the_example_library_runs_and_passes_parity(self):
        model = self.synthesize("gpt-oss-20b", "mxfp4", "experts=4", "layers=2")
        flags = ["--kernel-pack", LIBRARY, "--device", "opencl", "--cache-dir", self.folder / "library"]
        print(run(sys.executable, TOOLS / "parity.py", CLOVE, model, "--length", 24, "--prefill", 20, *flags).stdout)
        profile = run(CLOVE, "bench", "-m", model, "-p", 20, "-n", 4, "-r", 1, "--profile", *flags)
        for kernel in ("example_mxfp4_decode", "example_mxfp4_prefill"):
            self.assertIn(f"experts down by {kernel}", profile.stdout + profile.stderr)


with tempfile.TemporaryDirectory() as working_directory:
    os.chdir(working_directory)
    unittest.main()
