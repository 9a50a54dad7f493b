#!/usr/bin/env bash
# Installs the checkout's last commit in every way that the manual offers, and uses each result elsewhere.
# It compiles the library four times, which is too slow for CI. REPRO_CUDA=ON includes the GPU kernels,
# for the generations in REPRO_GPUS if that is set.
set -euo pipefail
url=file://$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
commit=$(git -C "${url#file://}" rev-parse HEAD)
export REPRO_CUDA=${REPRO_CUDA:-OFF}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone --quiet "$url" checkout
git -C checkout checkout --quiet "$commit"
cp -r checkout/tests/package/user .
checkout/build.sh demo
# shellcheck source=build.sh
source checkout/build.sh
install_packages python3-venv
options=(-DREPRO_CUDA="$REPRO_CUDA")
if [[ $REPRO_CUDA == ON ]]; then
  CUDACXX=$(find_nvcc)
  export CUDACXX CUDAToolkit_ROOT=${CUDACXX%/bin/nvcc}
fi
cd "$work"

build_and_run() {
  cmake -S user -B "$1" -G Ninja -DCMAKE_BUILD_TYPE=Release "${@:2}"
  cmake --build "$1" --target user
  "$1/user"
  echo "$1: works"
}

cpack --config checkout/build/CPackConfig.cmake -B .
mkdir prefix
tar -xf repro-*.tar.gz -C prefix --strip-components 1
build_and_run from-archive -DCMAKE_PREFIX_PATH="$work/prefix"
prefix/bin/repro-check selftest

build_and_run from-git -DURL="$url" -DTAG="$commit" "${options[@]}" ${REPRO_GPUS:+"-DREPRO_GPUS=$REPRO_GPUS"}

python3 -m venv python
CMAKE_ARGS="${CMAKE_ARGS:-} ${options[*]}" python/bin/pip wheel --quiet --no-deps "git+$url@$commit"
python/bin/pip install --quiet repro_gemm-*.whl
python/bin/python - <<'END'
import repro, torch

x, w = torch.randn(64, 512), torch.randn(512, 512)
with repro.torch.enabled(strict=True):
    assert torch.equal((x @ w)[:1], x[:1] @ w)
END
echo "wheel: works"
