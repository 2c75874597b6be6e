#!/usr/bin/env bash
# Builds the source package, and from it a manylinux_2_28 wheel for x86-64, with no container.
# Usage: tools/manylinux_wheel.sh FOLDER [PYTHON_VERSION]
set -euo pipefail
output=$(realpath -m "${1:?name a folder for the source package and the wheel}")
readonly output python_version=${2:-3.12}
cd "$(dirname "$0")/.."

readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/treadle
readonly tools=$cache/manylinux-py$python_version old_runtime=$cache/libstdcxx-7.5
create() {
  micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}
[[ -x $tools/bin/python ]] ||
  create "$tools" "python=$python_version" pip gxx_linux-64=12 sysroot_linux-64=2.28 zlib patchelf
[[ -f $old_runtime/lib/libstdc++.so.6 ]] || create "$old_runtime" libstdcxx-ng=7.5
export PATH=$tools/bin:$PATH CXX=$tools/bin/x86_64-conda-linux-gnu-g++
# This compiler would put its own folder in the search path of everything that it links.
sed -i "s|-rpath $tools/lib||" "$("$CXX" -print-file-name=specs)"
python -m pip install --quiet build auditwheel

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# The tag allows GCC 7's libstdc++. As in Red Hat's toolsets, only what that lacks is linked in, so
# that a process still has one C++ runtime.
echo "INPUT($old_runtime/lib/libstdc++.so.6 $("$CXX" -print-file-name=libstdc++.a))" \
  >"$work/libstdc++.so"
export LDFLAGS="-L$work -Wl,--exclude-libs,libstdc++.a" ZLIB_ROOT=$tools
python -m build --outdir "$work" .
mkdir -p "$output"
cp "$work"/*.tar.gz "$output"
auditwheel repair --plat manylinux_2_28_x86_64 --wheel-dir "$output" "$work"/*.whl
