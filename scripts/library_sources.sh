#!/usr/bin/env bash
# Usage: scripts/library_sources.sh
# Unpacks Debian's sources of the libraries into build-tools/sources, where the presets for other systems look for them.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

declare -A packages=([cli11]=cli11 [fmt]=fmtlib [googletest]=googletest [highway]=highway [json]=nlohmann-json3
  [opencl-headers]=khronos-opencl-headers [pcre2]=pcre2 [xxhash]=xxhash)
sources=$outside_tools/sources
[[ ! -d $sources ]] || exit 0

command -v apt-get >/dev/null || die "This is not Debian or Ubuntu: fill $sources as docs/building.md says"
install_packages dpkg-dev
mkdir -p "$outside_tools"
scratch=$(mktemp -d "$sources.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit

# apt gets lists of its own, so that the system's stay as they are.
mkdir -p archives lists/partial unpacked
shopt -s nullglob
for file in /etc/apt/sources.lis[t] /etc/apt/sources.list.d/{debian,ubuntu}*; do
  sed 's/^Types:.*/Types: deb-src/; s/^deb /deb-src /' "$file" >"archives/${file##*/}"
done
apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$scratch/archives"
  -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update >&2
"${apt[@]}" source --download-only "${packages[@]}" >&2
for folder in "${!packages[@]}"; do
  dpkg-source --extract --no-check --no-copy -q "${packages[$folder]}"_*.dsc "unpacked/$folder" >&2 # apt has checked it
done
mv unpacked "$sources"
