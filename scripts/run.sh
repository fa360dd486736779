#!/usr/bin/env bash
# Usage: scripts/run.sh ARGS
# Installs missing packages, builds build/clove, and runs it with ARGS.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

if [[ -n ${OCL_ICD_VENDORS:-}${OCL_ICD_FILENAMES:-} ]] || compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null; then
  install_build_packages
else
  install_build_packages pocl-opencl-icd # no driver at all: this one runs on the CPU
fi
[[ -f $build/build.ninja ]] || configure -DCLOVE_TESTS=OFF
build_target clove
exec "$build/clove" "$@"
