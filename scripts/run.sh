#!/usr/bin/env bash
# Usage: scripts/run.sh ARGS
# Installs missing packages, builds build/clove, and runs it with ARGS.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_build_packages
[[ -f $build/build.ninja ]] || configure -DCLOVE_TESTS=OFF
build_target clove
exec "$build/clove" "$@"
