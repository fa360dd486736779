#!/usr/bin/env python3
"""Use the commands as a user does, on a tiny model. Usage: test_commands.py CLOVE"""

import csv
import json
import os
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

TOOLS = Path(__file__).resolve().parents[2] / "tools"


class Commands(unittest.TestCase):
    clove = None

    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        os.environ["XDG_CACHE_HOME"] = scratch.name
        os.environ["POCL_WORK_GROUP_SPECIALIZATION"] = "0"  # or PoCL compiles each kernel twice
        cls.model = cls.folder / "=tiny.gguf"
        synth = [sys.executable, TOOLS / "synth_gguf.py", "llama-3.2-1b", "q8_0", cls.model, "--tiny"]
        subprocess.run([*synth, "--set", "layers=2"], check=True, stdout=subprocess.DEVNULL)

    def command(self, name, *flags, model=None):
        return [self.clove, name, "-m", model or self.model.name, *map(str, flags)]

    def call(self, *words, status=0, model=None, env=None):
        command = self.command(*words, model=model)
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", cwd=self.folder, env=os.environ | (env or {}), timeout=300
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def assert_refused(self, cause, *words, status=1, **options):
        done = self.call(*words, status=status, **options)
        self.assertEqual(done.stdout, "")
        self.assertRegex(done.stderr, rf"\Aclove: .*{cause}.*\n\Z")

    def write(self, name, content):
        (self.folder / name).write_bytes(content)
        return name

    def test_run_repeats_with_a_seed_and_ends_with_its_speeds(self):
        first, again, other = (
            self.call("run", "-p", "hello there", "-n", 30, "--seed", seed, "--ignore-eos") for seed in (1, 1, 2)
        )
        self.assertEqual(first.stdout, again.stdout)
        self.assertNotEqual(first.stdout, other.stdout)
        self.assertRegex(first.stderr, r"\A.+: loaded in .* reply 30 tokens at [\d.]+ tokens/s.*\n\Z")

    def test_drafts_leave_a_reply_as_it_is_and_show_in_the_summary(self):
        flags = ["run", "-p", "a b a b", "-n", 300, "--seed", 1, "--top-k", 2, "--ignore-eos"]
        plain = self.call(*flags, "--spec-type", "none", "-md", "unread.gguf")
        self.assertNotIn("drafted", plain.stderr)
        drafted = self.call(
            *flags, "--spec-type", "ngram-mod,draft-simple", "-md", self.model, "--spec-draft-n-max", 64
        )
        self.assertEqual(drafted.stdout, plain.stdout)
        self.assertRegex(drafted.stderr, r"; \d+ of \d+ drafted tokens accepted, for about [\d.]+x the speed\n\Z")

    def test_a_draft_model_of_another_vocabulary_is_refused(self):
        synth = [sys.executable, TOOLS / "synth_gguf.py", "llama-3.2-1b", "q8_0", self.folder / "more.gguf", "--tiny"]
        subprocess.run([*synth, "--set", "vocab=2200"], check=True, stdout=subprocess.DEVNULL)
        self.assert_refused("vocabulary has 2200 tokens, and the main one's 2003", "run", "-p", "a", "-md", "more.gguf")
        other = self.write("other.gguf", self.model.read_bytes().replace(b"<0x41>", b"<0x42>", 1))
        self.assert_refused("is '<0x42>' in the draft model's", "run", "-p", "a", "-md", other)
        self.assert_refused("needs a draft model", "run", "-p", "a", "--spec-type", "draft-simple", status=2)
        self.assert_refused("'draft-mtp' is not supported", "run", "-p", "a", "--spec-type", "draft-mtp", status=2)

    def test_run_takes_flags_pasted_from_llama_cpp(self):
        plain = ["run", "-p", "hello", "-n", 4, "--temp", 0]
        pasted = ["-ngl", 99, "-fa", "on", "--jinja", "-b", 2048, "-np", 1, "--no-mmap", "-t", 4, "-no-cnv"]
        self.assertEqual(self.call(*plain, *pasted).stdout, self.call(*plain).stdout)

    def test_a_prompt_file_may_be_saved_in_any_usual_way(self):
        flags = ["-n", 8, "--temp", 0]
        expected = self.call("run", "-p", "a b\nc", *flags).stdout
        for encoding in ("utf-8", "utf-8-sig"):
            name = self.write("prompt.txt", "a b\r\nc\r\n".encode(encoding))
            self.assertEqual(self.call("run", "-f", name, *flags).stdout, expected)

    def test_run_says_when_the_context_is_full(self):
        self.assertIn("context of 8 tokens is full", self.call("run", "-p", "hello", "-c", 8, "--ignore-eos").stderr)

    def test_ctrl_c_stops_a_reply(self):
        command = self.command("run", "-p", "hello", "--ignore-eos")
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=self.folder) as process:
            process.stdout.read(1)
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=120)
        self.assertEqual(process.returncode, 130)

    def test_logits_have_the_same_bits_up_to_16_at_a_time(self):
        def logits(*flags):
            self.call("logits", "--tokens", ",".join(map(str, range(5, 37))), "-o", "logits.npy", *flags)
            return np.load(self.folder / "logits.npy")

        alone = logits("-ub", 1)
        self.assertEqual(alone.shape, (32, 2003))
        np.testing.assert_array_equal(logits("-ub", 16), alone)
        after_prompt = logits("--prefill", 30)
        self.assertEqual(after_prompt.shape, (3, 2003))
        self.assertLess(np.std(after_prompt - alone[29:]), 0.05 * np.std(alone))

    def test_bench_gives_llama_bench_fields_and_a_profile(self):
        lines = self.call("bench", "-p", "20,40", "-n", 3, "-d", "0,20", "-r", 2, "-o", "jsonl", "--profile").stdout
        rows = [json.loads(line) for line in lines.splitlines()]
        tests = [(20, 0), (40, 0), (0, 3)]
        self.assertEqual(
            [(row["n_prompt"], row["n_gen"], row["n_depth"]) for row in rows],
            [(*test, depth) for depth in (0, 20) for test in tests],
        )
        self.assertAlmostEqual(rows[2]["avg_ts"], np.mean(rows[2]["samples_ts"]))
        down = next(step for step in rows[2]["profile"] if step["step"].startswith("down"))
        self.assertEqual(down["launches"], 6)
        self.assertGreater(down["gb_per_s"], 0)

    def test_bench_takes_drafts_that_are_right_or_wrong(self):
        for drafts in ("right", "wrong"):
            row = json.loads(self.call("bench", "-p", 0, "-n", 40, "-r", 2, "--drafts", drafts, "-o", "jsonl").stdout)
            self.assertEqual((row["drafts"], len(row["samples_ts"])), (drafts, 2))

    def test_bench_lists_cache_types_and_keeps_a_file_name_from_becoming_a_formula(self):
        table = self.call("bench", "-p", 0, "-n", 1, "-r", 1, "-ctk", "f16,q4_0", "-o", "csv").stdout
        rows = [(row["model_filename"], row["type_k"]) for row in csv.DictReader(table.splitlines())]
        self.assertEqual(rows, [("'=tiny.gguf", "f16"), ("'=tiny.gguf", "q4_0")])

    def test_a_bad_model_gets_one_line(self):
        whole = self.model.read_bytes()
        for cause, content in {
            "cut short": whole[: len(whole) // 2],
            "HTML page": b"<!DOCTYPE html><html><body>Sign in</body></html>",
            "family 'mamba' is not supported": whole.replace(b"\x05\0\0\0\0\0\0\0llama", b"\x05\0\0\0\0\0\0\0mamba", 1),
        }.items():
            with self.subTest(cause):
                self.assert_refused(cause, "run", "-p", "hello", model=self.write("bad.gguf", content))
        self.assert_refused("No such file", "run", "-p", "hello", model="missing.gguf")

    def test_a_bad_request_gets_one_line(self):
        self.assert_refused("do not fit the context of 4", "run", "-p", "a b c d e f", "-c", 4)
        self.assert_refused("no device 'opencl:99'", "run", "-p", "hello", "--device", "opencl:99")
        self.assert_refused("raise --max-buffer", "run", "-p", "hello", "--device", "opencl", "--max-buffer", "4K")
        self.assert_refused("asks for a GPU", "run", "-p", "hello", "--device", "cpu", "--route", "decode=gpu")
        self.assert_refused("'decode=npu' is not a route", "run", "-p", "hello", "--route", "decode=npu", status=2)
        self.assert_refused("-ngl 'many'", "run", "-p", "hello", "-ngl", "many", status=2)
        self.assert_refused("too few for one chunk", "perplexity", "-f", self.write("short.txt", b"hello"))
        self.assert_refused("--top-p", "run", "-p", "hello", "--top-p", 2, status=2)
        self.assert_refused("-ctv 'q5_1' is not a cache type", "bench", "-ctv", "f16,q5_1", status=2)
        self.assert_refused("one prompt", "run", status=2)

    def test_with_no_driver_the_cpu_runs_unless_opencl_is_asked_for(self):
        empty = self.folder / "no vendors"
        empty.mkdir()
        env = {"OCL_ICD_VENDORS": str(empty)}
        self.assertRegex(self.call("run", "-p", "hello", "-n", 2, "-t", 3, env=env).stderr, r"^CPU \(.*3 threads\): ")
        self.assert_refused("no OpenCL device.*install", "run", "-p", "hello", "--device", "opencl", env=env)

    def test_a_failure_leaves_no_output_file(self):
        self.assert_refused("token 2003", "logits", "--tokens", "1,2,2003", "-ub", 1, "-o", "partial.npy")
        self.assertEqual(list(self.folder.glob("*partial*")), [])


if __name__ == "__main__":
    Commands.clove = Path(sys.argv.pop()).resolve()
    unittest.main()
