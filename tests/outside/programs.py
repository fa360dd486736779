"""Runs other programs for the checks."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMPILERS = {"linux-arm64": "ARM64_GCC_PREFIX", "windows-x64": "MINGW_GCC_PREFIX"}


def run(*command, status=0, **options):
    """The finished process. Another status raises, with the end of what it said. Options are subprocess.run's."""
    options = {"input": "", "encoding": "utf-8"} | options
    done = subprocess.run([str(word) for word in command], capture_output=True, timeout=600, **options)
    if done.returncode != status:
        raise AssertionError(
            f"{command} ended with status {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-2000:]}"
        )
    return done


def under_qemu(processor):
    """The words that start an arm64 program."""
    system = Path(os.environ[COMPILERS["linux-arm64"]]) / "aarch64-conda-linux-gnu/sysroot"
    return ["qemu-aarch64", "-L", system, "-cpu", processor]


def build_for(preset, *targets):
    """Builds targets for another system, quickly and with warnings as errors, and returns their folder."""
    folder = ROOT / f"build-check-{preset}"
    options = ["-DCLOVE_QUICK_BUILD=ON", "-DCLOVE_TESTS=ON", "-DCMAKE_CXX_FLAGS=-Werror"]
    run(ROOT / "scripts/library_sources.sh")
    path = f"{os.environ[COMPILERS[preset]]}/bin:{os.environ['PATH']}"
    run("cmake", "-S", ROOT, "-B", folder, "--preset", preset, *options, env=os.environ | {"PATH": path})
    run("cmake", "--build", folder, "--target", *targets)
    return folder
