#!/usr/bin/env python3
"""Run clang-tidy on the named sources. Usage: tidy.py BUILD_FOLDER FILE...

Most of its time goes to the libraries' headers, so the sources of a folder are joined into one file, and so are the
layers of src/, which have a namespace each. They are pasted, not included, since some checks look only at the main
file.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from bisect import bisect_left
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ALONE = {ROOT / line for line in (ROOT / "cmake/compiled_alone.txt").read_text().splitlines()}

# Any #undef makes the check for duplicate includes start afresh.
SEPARATOR = "\n#undef CLOVE_END_OF_SOURCE\n"


def installation_of(gcc):
    """The folder with its C++ headers, which Clang may not find by itself."""
    return Path(subprocess.check_output([gcc, "-print-libgcc-file-name"], encoding="utf-8").strip()).resolve().parent


def windows_flags():
    """No native build has this folder. It takes fmt from the host."""
    prefix, target = Path(os.environ["MINGW_GCC_PREFIX"]), "x86_64-w64-mingw32"
    library = installation_of(prefix / f"bin/{target}-g++") / "include/c++"
    flags = [f"--target={target}", "-std=c++23", "-DNOMINMAX", "-DWIN32_LEAN_AND_MEAN", f"-I{ROOT / 'src'}"]
    flags += [f"-isystem{library}", f"-isystem{library / target}"]
    return [*flags, f"-idirafter{prefix / target}/sysroot/usr/include", "-idirafter/usr/include"]


def folders_of(unit):
    """A unity build's unit includes its sources."""
    sources = (
        re.findall(r'#include "(.*)"', unit.read_text(encoding="utf-8")) if unit.parent.name == "Unity" else [unit]
    )
    return {Path(source).resolve().parent for source in sources}


def flags_for(folder, build):
    if folder.name == "windows":
        return windows_flags()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if folder in folders_of(Path(entry["file"])):
            words = shlex.split(entry["command"])
            return [f"--gcc-install-dir={installation_of(words[0])}", *words[1 : words.index("-o")]]
    sys.exit(f"{build} compiles nothing in {folder}: run scripts/test.sh first")


def passes(sources, build):
    """Prints the findings, each at its place in its own source."""
    texts = [source.read_text(encoding="utf-8") + SEPARATOR for source in sources]
    lines_before = [0, *accumulate(text.count("\n") for text in texts)]

    def own_place(match):
        index = bisect_left(lines_before, int(match[1])) - 1
        return f"{sources[index]}:{int(match[1]) - lines_before[index]}:"

    folders = sorted({source.parent for source in sources})
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".cpp") as joined:
        joined.write("".join(texts))
        joined.flush()
        command = ["clang-tidy-22", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
        command += [
            joined.name if len(sources) > 1 else sources[0],
            "--",
            *(flag for folder in folders for flag in [f"-iquote{folder}", *flags_for(folder, build)]),
        ]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", check=False)
    findings = re.sub(r"(?m)^\d+ warnings? generated\.\n", "", done.stdout)
    print(re.sub(rf"{re.escape(joined.name)}:(\d+):", own_place, findings), end="", flush=True)
    return done.returncode == 0


def unit_of(source):
    if source in ALONE or source.parent == ROOT / "tools":
        return source
    return ROOT / "src" if source.parent.parent == ROOT / "src" else source.parent


def main():
    build, *sources = (Path(word).resolve() for word in sys.argv[1:])
    units = defaultdict(list)
    for source in sorted(set(sources)):
        units[unit_of(source)].append(source)
    largest_first = sorted(units.values(), key=lambda unit: -sum(source.stat().st_size for source in unit))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        results = list(threads.map(lambda unit: passes(unit, build), largest_first))
    sys.exit(0 if all(results) else 1)


main()
