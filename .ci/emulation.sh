# What .ci/arm and .ci/windows share. It needs `python_version`, and micromamba and uv on the PATH.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
folder=${CLASSWISE_EMULATION_DIR:-$PWD/.emulation}

# conda_install PREFIX PLATFORM PACKAGE...
conda_install() {
  [ -d "$1" ] || micromamba create --yes --quiet --prefix "$1" --platform "$2" \
    --override-channels --channel conda-forge "${@:3}"
}

# install_wheels SITE_PACKAGES PLATFORM [EXPORT_OPTION...]: the locked wheels, and this checkout.
install_wheels() {
  # A native Python of the same version writes the bytecode, which is slow to do under emulation.
  local native=$folder/native-$python_version
  conda_install "$native" linux-64 "python=$python_version"
  uv export --quiet --frozen --no-emit-project "${@:3}" | uv pip install --quiet --requirements - \
    --python "$native/bin/python" --python-platform "$2" --target "$1" \
    --only-binary :all: --no-deps --compile-bytecode
  realpath --relative-to "$1" src >"$1/classwise.pth"
}

# run PYTHON [ARGUMENT...]: Python with those arguments, or else the example and all the tests.
run() {
  if [ $# -gt 1 ]; then
    "$@"
  else
    .ci/example "$1"
    # In a worker process, a test that crashes the emulator fails alone.
    "$1" -m pytest -n auto --max-worker-restart 50 --continue-on-collection-errors \
      -o faulthandler_timeout=3600
  fi
}
