# shellcheck shell=bash
# What the other scripts share. These functions write only to stderr, and leave stdin and the working directory alone.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
outside_tools=$root/build-tools

die() {
  echo "$*" >&2
  exit 1
}

# Installs those of the named Debian packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu, so it is up to you to provide: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Abbrev}' "$package" 2>/dev/null) == *[ih]i* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "Packages are missing, and so is sudo: as root, run apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  # One unreachable source makes the update fail, though the others may have all that is needed.
  "${as_root[@]}" apt-get -qq update </dev/null >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq install --no-install-recommends --no-remove "${missing[@]}" </dev/null >&2
}

# Installs what build/clove needs, but for the compiler and CMake, since Debian's may be too old.
install_build_packages() {
  command -v cmake >/dev/null || die "cmake is missing: Clove needs CMake 4.4 and GCC 16"
  install_packages ninja-build pkg-config ca-certificates opencl-c-headers ocl-icd-libopencl1 libpcre2-dev libfmt-dev \
    nlohmann-json3-dev libxxhash-dev libhwy-dev libcli11-dev libcurl4-openssl-dev libssl-dev
}

# Takes CMake options.
configure() {
  cmake -S "$root" --preset release --log-level=WARNING "$@" </dev/null >/dev/null
}

# Silent if the target is up to date. The lock lets two scripts start at once.
build_target() {
  flock "$build" cmake --build "$build" --target "$1" </dev/null |
    sed --unbuffered '/Re-checking globbed directories/d; /^ninja: no work to do/d' >&2
}

# Puts python3, with NumPy, ruff and mypy in fixed versions, first on the PATH.
use_python_tools() {
  local venv=$outside_tools/python pins=$root/scripts/requirements.txt
  if ! cmp -s "$pins" "$venv/requirements.txt"; then
    install_packages python3-venv
    /usr/bin/python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet -r "$pins" >&2
    cp "$pins" "$venv/requirements.txt"
  fi
  export PATH=$venv/bin:$PATH
}

# use_conda_package VARIABLE FOLDER PACKAGE FILE: sets the variable to an installation that holds the file, unless it
# names one already.
use_conda_package() {
  local -n prefix=$1
  if [[ -z ${prefix:-} ]]; then
    prefix=$outside_tools/$2
    if [[ ! -e $prefix/$4 ]]; then
      command -v micromamba >/dev/null || die "$2 is missing: install micromamba, or set $1"
      micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$3" >&2
    fi
  fi
  [[ -e $prefix/$4 ]] || die "$prefix holds no $2: correct or unset $1"
  export "${1?}"
}

use_llama_cpp() { use_conda_package LLAMA_PREFIX llama.cpp 'llama.cpp=9222=cpu*' bin/llama-tokenize; }
use_intel_opencl() { use_conda_package INTEL_OPENCL_PREFIX intel intel-opencl-rt=2026.2 etc/OpenCL/vendors/intel-ocl-cpu.icd; }
use_new_pocl() { use_conda_package NEW_POCL_PREFIX pocl pocl-cpu=7.1 etc/OpenCL/vendors/pocl.icd; }
use_rocm_device_libs() { use_conda_package ROCM_DEVICE_LIBS_PREFIX rocm rocm-device-libs=6.4.3 lib/amdgcn/bitcode/ocml.bc; }
use_arm64_gcc() { use_conda_package ARM64_GCC_PREFIX arm64 gxx_impl_linux-aarch64=15.2 bin/aarch64-conda-linux-gnu-g++; }
use_mingw_gcc() { use_conda_package MINGW_GCC_PREFIX mingw gxx_impl_win-64=15.2 bin/x86_64-w64-mingw32-g++; }
