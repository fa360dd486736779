#!/usr/bin/env python3
"""Check that llama.cpp reads what `clove convert` and `-hf` make of a real model, and gets the right answer.

Usage: check_convert.py CLOVE, with LLAMA_PREFIX naming a llama.cpp installation.
"""

import filecmp
import json
import os
import sys
import tempfile
import unittest
from pathlib import Path
from urllib.request import urlretrieve

from programs import run

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
TYPES = ["f16", "q8_0", "q4_0"]

TEXT = "<|im_start|>Hello,  wörld! It's 2048 🦙\n\n\tok<|im_end|>"
# What Hugging Face's tokenizers library makes of TEXT.
IDS = [1, 19556, 28, 216, 267, 29989, 400, 17, 657, 506, 216, 34, 32, 36, 40, 15107, 116, 243, 1116, 197, 2231, 2]


class Convert(unittest.TestCase):
    clove: Path
    llama: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.text = cls.scratch / "text.txt"
        cls.text.write_text(TEXT, encoding="utf-8")
        folder = cls.scratch / Path(REPOSITORY).name
        folder.mkdir()
        for name in FILES:
            urlretrieve(f"https://huggingface.co/{REPOSITORY}/resolve/main/{name}", folder / name)
        cls.models = {kind: cls.scratch / f"{kind}.gguf" for kind in TYPES}
        for kind, model in cls.models.items():
            run(cls.clove, "convert", folder, "-o", model, "--outtype", kind)

    def clove_ids(self, *model_flags: object) -> list[int]:
        return json.loads(run(self.clove, "tokenize", *model_flags, "-f", self.text, "--ids").stdout)

    def test_llama_cpp_gives_the_publishers_ids(self) -> None:
        ids = run(self.llama / "llama-tokenize", "-m", self.models["f16"], "-f", self.text, "--ids", "--log-disable")
        self.assertEqual(json.loads(ids.stdout), IDS)

    def test_llama_cpp_answers_through_the_chat_template_and_stops(self) -> None:
        flags = ["-p", "What is the capital of France?", "--jinja", "-st", "--temp", 0, "-n", 200, "-c", 512, "-t", 1]
        for kind, model in self.models.items():
            with self.subTest(kind):
                reply = run(self.llama / "llama-completion", "-m", model, *flags).stdout
                self.assertIn("assistant\nThe capital of France is Paris.", reply)
                self.assertIn("[end of text]", reply)

    def test_clove_reads_what_llama_cpp_splits(self) -> None:
        run(self.llama / "llama-gguf-split", "--split-max-tensors", 100, self.models["q4_0"], self.scratch / "split")
        self.assertEqual(self.clove_ids("-m", self.scratch / "split-00001-of-00003.gguf"), IDS)

    def test_the_hub_gives_the_same_file_and_then_works_offline(self) -> None:
        cache = self.scratch / "cache"
        self.assertEqual(self.clove_ids("-hf", REPOSITORY, "--cache-dir", cache), IDS)
        self.assertEqual(self.clove_ids("-hf", f"{REPOSITORY}:Q8_0", "--cache-dir", cache, "--offline"), IDS)
        (fetched,) = cache.rglob("*.gguf")
        self.assertTrue(filecmp.cmp(fetched, self.models["q8_0"], shallow=False))


if __name__ == "__main__":
    if len(sys.argv) != 2 or "LLAMA_PREFIX" not in os.environ:
        sys.exit(__doc__)
    Convert.clove = Path(sys.argv.pop()).resolve()
    Convert.llama = Path(os.environ["LLAMA_PREFIX"]) / "bin"
    unittest.main()
