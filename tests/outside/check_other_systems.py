#!/usr/bin/env python3
"""Build Clove for arm64 Linux and for Windows, and compare it, under qemu and Wine, with the native build.

Usage: check_other_systems.py CLOVE, with ARM64_GCC_PREFIX and MINGW_GCC_PREFIX naming installations of
gxx_impl_linux-aarch64 and gxx_impl_win-64. It needs qemu-user and wine64.
"""

import io
import os
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
from programs import ROOT, build_for, run, under_qemu

NATIVE = [Path(sys.argv.pop(1)).resolve()]
WINE = Path("/usr/lib/wine")

# No one legacy code page holds all these letters.
MODEL = "modèle 模型 🌿/модель.gguf"
QUANTIZED = "quantized.gguf"
PROMPT = 'naïve 你好 "мир" 🌿 *'
ON_CPU = ["--device", "cpu", "-t", "2"]
GREEDY = ["run", "-m", MODEL, *ON_CPU, "--temp", "0", "--ignore-eos"]


class AnotherSystem:
    """What holds on each. `clove` is the command that starts its build."""

    @classmethod
    def make_models(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        (cls.folder / MODEL).parent.mkdir()
        for model, weights in (MODEL, "f16"), (QUANTIZED, "q4_k_m"):
            run(sys.executable, ROOT / "tools/synth_gguf.py", "llama-3.2-1b", weights, cls.folder / model, "--tiny")

    def output(self, *command, given=b""):
        """As bytes, so that no line ending is translated."""
        return run(*command, cwd=self.folder, input=given, encoding=None).stdout

    def same_output(self, *words, **options):
        output = self.output(*self.clove, *words, **options)
        self.assertEqual(output, self.output(*NATIVE, *words, **options))
        return output

    def test_generates_the_same_text(self):
        self.assertGreater(len(self.same_output(*GREEDY, "-p", PROMPT, "-n", 12)), 12)

    def test_logits_are_close(self):
        # Another order of additions rounds some int8 activations the other way, and random weights magnify that.
        for model, bound in (MODEL, 0.002), (QUANTIZED, 0.05):
            tokens = ",".join(map(str, range(300, 340)))
            words = ["logits", "-m", model, *ON_CPU, "--tokens", tokens, "--prefill", 33, "-o"]
            native = np.load(io.BytesIO(self.output(*NATIVE, *words, "/dev/stdout")))
            self.output(*self.clove, *words, "логиты.npy")
            error = np.linalg.norm(np.load(self.folder / "логиты.npy") - native) / np.linalg.norm(native)
            print(f"{type(self).__name__}, {model}: logits differ by {error:.1e} of their size", flush=True)
            self.assertLess(error, bound)

    def test_text_arrives_unchanged(self):
        self.same_output("tokenize", "-m", MODEL, "-p", PROMPT)
        self.same_output("tokenize", "-m", MODEL, "-p", "*")
        self.same_output("tokenize", "-m", MODEL, "--stdin", given=f"a\r\nb\x1a{PROMPT}".encode())

    def test_errors_name_the_cause(self):
        absent = run(*self.clove, "tokenize", "-m", "нет.gguf", "-p", "a", status=1).stderr
        self.assertRegex(absent, r"\Aclove: cannot read нет\.gguf \(.+\): check the path\n\Z")
        no_hub = run(*self.clove, "tokenize", "-hf", "a/b", "--offline", "-p", "a", status=2).stderr
        self.assertRegex(no_hub, r"\Aclove: this build cannot download.*\n\Z")

    def test_ctrl_c_is_caught(self):
        command = [*self.clove, *GREEDY, "-p", "a"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=self.folder, **pipes) as process:
            process.stdout.read(1)
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.communicate(timeout=60)[1], b"interrupted\n")
            self.assertEqual(process.returncode, 128 + signal.SIGINT)


class Arm(AnotherSystem, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.make_models()
        cls.clove = [*under_qemu("neoverse-n1"), build_for("linux-arm64", "clove") / "clove"]


class Windows(AnotherSystem, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.make_models()
        cls.build = build_for("windows-x64", "clove", "test_gguf", "test_cpu")
        cls.clove = [WINE / "wine64", cls.build / "clove.exe"]
        prefix = cls.folder / "wine"
        prefix.mkdir()
        os.environ.update(WINEPREFIX=str(prefix), WINEDEBUG="-all", LC_ALL="C.UTF-8")
        os.environ["WINEDLLOVERRIDES"] = "mscoree,mshtml,winemenubuilder.exe="  # no downloads, and no menu entries
        # Wine's own processes outlive the one that starts them, and would hold its pipes open.
        for command in [WINE / "wineserver", "--persistent"], [WINE / "wine64", "cmd", "/c", "exit"]:
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=600)
        cls.addClassCleanup(run, WINE / "wineserver", "--kill")

    def output_of_suite(self, suite, *flags, **env):
        program = self.build / f"tests/test_{suite}.exe"
        output = run(WINE / "wine64", program, *flags, cwd=self.folder, env=os.environ | env).stdout
        self.assertIn("[       OK ]", output)
        return output

    def test_files(self):
        self.output_of_suite("gguf")

    def test_avx2_kernels_and_threads(self):
        tests = "--gtest_filter=Products.*:Attending.*Size??:ThreadPool.*"
        self.assertIn("Testing on CPU (AVX2", self.output_of_suite("cpu", tests, CLOVE_TEST_INSTRUCTIONS="AVX2"))


unittest.main()
