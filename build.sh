#!/usr/bin/env bash
# Installs what a Debian or Ubuntu machine lacks, builds into build/, and runs the demo or the tests.
#   ./build.sh demo [flags of `repro-bench layer`]
#   ./build.sh test [flags of ctest]
# REPRO_CUDA=ON or OFF overrides the choice to build for GPUs. CMAKE_ARGS adds arguments for CMake.
# REPRO_GPUS names the GPU generations, such as '80;90'. By default they are this machine's, or all if it has no GPU.
# REPRO_BUILD names another folder for the build; the tools that this installs stay in build/.
# REPRO_PYTHON names a Python that has tests/python/requirements.txt, which saves installing torch. vLLM's tests are then skipped.
# REPRO_LLAMA_CPP names the prefix of a llama.cpp for the plug-in's tests, which saves installing conda-forge's.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
: "${REPRO_BUILD:=build}"

install_packages() {
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Prints the first nvcc of CUDA 12.8 or later.
find_nvcc() {
  local nvcc release
  for nvcc in "${CUDACXX:-}" "$(command -v nvcc)" /usr/local/cuda/bin/nvcc "$PWD/build/cuda/nvidia/cu13/bin/nvcc"; do
    [[ -x $nvcc ]] || continue
    release=$("$nvcc" --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p')
    if dpkg --compare-versions "$release" ge 12.8; then
      echo "$nvcc"
      return
    fi
  done
}

# NVIDIA's own wheels need no extra package source, and stay inside build/. They need driver 580 or later.
install_cuda() {
  local root=build/cuda/nvidia/cu13
  install_packages python3-pip ca-certificates
  python3 -m pip install --quiet --upgrade --target build/cuda 'cuda-toolkit[nvcc,nvvm,crt,cudart,cccl,cublas]==13.0.*'
  # CMake expects the names of a full toolkit.
  ln -sfn lib "$root/lib64"
  ln -sf libcudart.so.13 "$root/lib/libcudart.so"
}

# What the Python package's tests and linters need. uv installs torch several times faster than pip does.
install_python() {
  install_packages python3-venv python3-dev ca-certificates
  [[ -x build/python/bin/uv ]] || { python3 -m venv build/python && build/python/bin/pip install --quiet --upgrade pip uv; }
  build/python/bin/uv pip install --quiet --python build/python --requirement tests/python/requirements.txt
}

# In a folder of its own, so that the other tests and mypy do not see it.
install_vllm() {
  build/python/bin/uv pip install --quiet --python build/python --target build/vllm --no-deps \
    --requirement tests/vllm/requirements.txt
}

# The plug-in's tests run it. Without micromamba they are skipped.
install_llama_cpp() {
  [[ ! -x build/llama.cpp/bin/llama-server ]] && command -v micromamba >/dev/null || return 0
  micromamba create --quiet --yes --prefix "$PWD/build/llama.cpp" --channel conda-forge llama.cpp=9222
}

# Here and below, the argument says whether to build the tests, ON or OFF.
install_build_packages() {
  install_packages g++ cmake ninja-build libcli11-dev libfmt-dev nlohmann-json3-dev libxxhash-dev libopenblas0-pthread \
    libminizip-dev libprotozero-dev zlib1g-dev libmpfr-dev
  [[ $1 == OFF ]] || install_packages libgtest-dev libgmock-dev libboost-dev libopenmpi-dev openmpi-bin \
    libblas-test libblas3 pkg-config
}

configure() {
  local tests=$1 nvcc options
  install_build_packages "$tests"
  nvcc=$(find_nvcc)
  if [[ -z ${REPRO_CUDA:-} ]]; then
    # The tests compile the kernels wherever they can; the demo only where they can run.
    if nvidia-smi -L &>/dev/null || [[ $tests == ON && -n $nvcc ]]; then REPRO_CUDA=ON; else REPRO_CUDA=OFF; fi
  fi
  options=(-DREPRO_TESTS="$tests" -DREPRO_CUDA="$REPRO_CUDA")
  if [[ $tests == ON ]]; then
    if [[ -z ${REPRO_PYTHON:-} ]]; then
      install_python
      install_vllm
      options+=(-DREPRO_VLLM_PACKAGES="$PWD/build/vllm")
    fi
    options+=(-DREPRO_PYTHON="${REPRO_PYTHON:-$PWD/build/python/bin/python}")
    [[ -n ${REPRO_LLAMA_CPP:-} ]] || install_llama_cpp
    options+=(-DREPRO_LLAMA_CPP="${REPRO_LLAMA_CPP:-$PWD/build/llama.cpp}")
  fi
  if [[ $REPRO_CUDA == ON ]]; then
    [[ -n $nvcc ]] || install_cuda
    options+=(-DCMAKE_CUDA_COMPILER="$(find_nvcc)" -DREPRO_GPUS="${REPRO_GPUS:-native}")
  fi
  [[ -e $REPRO_BUILD/CMakeCache.txt ]] || options+=(-G Ninja)
  # shellcheck disable=SC2086
  cmake -S . -B "$REPRO_BUILD" "${options[@]}" ${CMAKE_ARGS:-}
}

build() {
  configure "$1"
  cmake --build "$REPRO_BUILD" --parallel "$(nproc)"
}

main() {
  case ${1:-} in
    demo)
      build OFF
      "$REPRO_BUILD/bin/repro-bench" layer "${@:2}"
      ;;
    test)
      build ON
      ctest --test-dir "$REPRO_BUILD" --output-on-failure --parallel 2 "${@:2}"
      ;;
    *)
      echo "usage: ./build.sh demo|test" >&2
      return 2
      ;;
  esac
}

# The scripts in .ci borrow these functions.
[[ ${BASH_SOURCE[0]} != "$0" ]] || main "$@"
