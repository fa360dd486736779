#!/usr/bin/env bash
# Usage: scripts/test.sh [--full | -DOPTION=VALUE...]
# Installs missing packages, builds everything with the given CMake options, and runs the quick tests.
# --full runs all of CI instead, with the whole parity set.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

if [[ $* == --full ]]; then
  CLOVE_FULL_TESTS=1 exec bash "$root/.ci/run"
fi
for option in "$@"; do
  [[ $option == -D* ]] || die "usage: scripts/test.sh [--full | -DOPTION=VALUE...]"
done

install_build_packages
install_packages libgtest-dev libgmock-dev pocl-opencl-icd python3-numpy
configure -DCLOVE_TESTS=ON "$@"
build_target all
ctest --test-dir "$build" --output-on-failure --no-tests=error --parallel "$(nproc)"
