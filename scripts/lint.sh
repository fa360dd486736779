#!/usr/bin/env bash
# Usage: scripts/lint.sh [-p BUILD_FOLDER] [FILE...]
# Checks the format and lints the named files, or all. It needs a folder that is configured with the tests, as
# scripts/test.sh leaves build/. Headers are linted through the sources that include them.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

if [[ ${1:-} == -p ]]; then
  build=$(realpath "${2:?-p needs a folder}")
  shift 2
fi
if (($#)); then
  files=$(realpath -e --relative-to="$root" "$@")
else
  files=$(git -C "$root" ls-files --cached --others --exclude-standard)
fi
cd "$root" || exit

failed=()

# check NAME PATTERN COMMAND...: runs the command on the files that match, if any, and goes on after a failure.
check() {
  local name=$1 pattern=$2 file matching=()
  shift 2
  while read -r file; do
    if [[ $file =~ $pattern && -f $file ]]; then matching+=("$file"); fi
  done <<<"$files"
  ((${#matching[@]})) || return 0
  echo "== $name: ${#matching[@]} files"
  "$@" "${matching[@]}" || failed+=("$name")
}

tidy() {
  [[ -f $build/compile_commands.json ]] || die "$build is not configured: run scripts/test.sh first"
  [[ $* != */windows/* ]] || use_mingw_gcc
  python3 scripts/tidy.py "$build" "$@"
}

# These programs link llama.cpp, so they are no part of the build.
tidy_peer() {
  use_llama_cpp
  clang-tidy-22 --quiet "$@" -- -std=c++23 -isystem "$LLAMA_PREFIX/include"
}

# Each version of these tools judges differently, so all are pinned.
install_packages clang-format-22 clang-tidy-22 shellcheck
use_python_tools

check clang-format '\.(h|cpp|cl)$' clang-format-22 --dry-run --Werror
check shellcheck '\.sh$|^\.ci/run$' shellcheck --external-sources
check "ruff format" '\.py$' ruff format --check
check "ruff check" '\.py$' ruff check
check mypy '^tools/.*\.py$' mypy
check "clang-tidy on tools" '^tools/peer_.*\.cpp$' tidy_peer
check clang-tidy '^(app|examples|src|tests)/.*\.cpp$|^tools/(attention_speed|kernel_sources)\.cpp$' tidy

((${#failed[@]} == 0)) || die "Lint failed: $(printf '[%s] ' "${failed[@]}")"
