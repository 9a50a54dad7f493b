#!/usr/bin/env bash
# Runs the sanitizers, and checks the golden results under other compilers, flags and CPUs. It installs what a Debian
# or Ubuntu machine lacks, and builds into build-matrix/.
#   tests/stress/matrix.sh [VARIANT...]    # by default, all but `gpu`
set -euo pipefail
# shellcheck source=build.sh
source "$(dirname "$0")/../../build.sh"

# The arguments are the folder of the sources, and then CMake's.
configure_variant() { cmake -S "$1" -B "$folder" -G Ninja --log-level=WARNING "${@:2}"; }
build_variant() { cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"; }

sanitized() {
  install_packages clang-19 libclang-rt-19-dev llvm-19
  install_build_packages ON
  # In a C++ runtime that a drop-in hides, the sanitizer cannot see the lock around a static's first use.
  configure_variant . -DREPRO_CUDA=OFF -DREPRO_TESTS=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_COMPILER=clang++-19 \
    -DCMAKE_CXX_FLAGS_DEBUG="-O1 -g1" -DCMAKE_CXX_FLAGS="-fsanitize=$1 -fno-sanitize-recover=all" \
    -DCMAKE_SHARED_LINKER_FLAGS=-lstdc++
  build_variant repro-stress-tests "$2"
  # A sanitizer's own allocator aborts under a limit.
  "$folder/bin/repro-stress-tests" --gtest_brief=1 --gtest_filter='-*UnderALimit*'
}

# The arguments are the compiler, the kind of build, and then CMake's.
build_host() {
  install_build_packages OFF
  configure_variant tests/stress/host -DCMAKE_CXX_COMPILER="$1" -DCMAKE_BUILD_TYPE="$2" "${@:3}"
  build_variant plain fast-math
}

# The arguments, if any, are an emulator.
run_host() {
  "$@" "$folder/plain"
  "$@" "$folder/fast-math"
}

# Large enough for `diff` to read ahead on a thread.
write_large_array() {
  printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' "{'descr': '<f4', 'fortran_order': False, 'shape': (8388608,)}" >"$1"
  head -c 32M /dev/zero >>"$1"
}

run_variant() {
  local folder=build-matrix/$1 tool
  case $1 in
    address)
      sanitized address,undefined repro-tests
      "$folder/bin/repro-tests" --gtest_brief=1
      ;;
    thread)
      sanitized thread repro-check
      "$folder/bin/repro-check" selftest
      write_large_array "$folder/a.npy"
      cp "$folder"/{a,b}.npy
      "$folder/bin/repro-check" diff "$folder"/{a,b}.npy
      ;;
    gcc-Debug | gcc-Release)
      build_host g++ "${1#*-}"
      run_host
      ;;
    clang-Debug | clang-Release)
      install_packages clang-19
      build_host clang++-19 "${1#*-}"
      run_host
      ;;
    old-x86)
      install_packages qemu-user
      folder=build-matrix/gcc-Debug
      build_host g++ Debug
      qemu-x86_64 -cpu qemu64 "$folder/plain"
      ;;
    arm)
      install_packages g++-aarch64-linux-gnu qemu-user
      build_host aarch64-linux-gnu-g++ Release -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
      run_host qemu-aarch64 -L /usr/aarch64-linux-gnu
      ;;
    gpu)
      build ON
      for tool in memcheck racecheck; do
        local sanitize=(compute-sanitizer --tool "$tool" --error-exitcode 1)
        # Racecheck does not follow bar.arrive, with which that kernel hands its sums on.
        [[ $tool == memcheck ]] || sanitize+=(--kernel-name-exclude kns=weights_relay)
        "${sanitize[@]}" "$REPRO_BUILD/bin/repro-stress-tests" --gtest_filter='*.SmallSample*'
        "${sanitize[@]}" "$REPRO_BUILD/bin/repro-tests" \
          --gtest_filter='Small/*:*.SmallSample*:DeviceHeaders/0.*:*AttentionOnGpu*_Random1:AttentionGuards.*:*AreEmptyOrBad/cuda*'
      done
      ;;
    *)
      echo "There is no variant $1" >&2
      return 2
      ;;
  esac
}

(($# > 0)) || set -- address thread {gcc,clang}-{Debug,Release} old-x86 arm
for variant; do
  echo "== $variant"
  run_variant "$variant"
done
echo "Passed: $*"
