"""Runs other programs for the checks."""

import subprocess


def run(*command):
    """The finished process. A failure raises, with the end of what the program said."""
    done = subprocess.run(
        [str(word) for word in command], stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", timeout=600
    )
    if done.returncode != 0:
        raise AssertionError(
            f"{command} ended with status {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-2000:]}"
        )
    return done
