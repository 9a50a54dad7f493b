#!/usr/bin/env bash
# Runs the reference BLAS's test programs over the drop-in, and checks that their calls reached it.
#   reference_blas_test.sh LIBREPRO_BLAS FOLDER_OF_THE_PROGRAMS MODE
set -euo pipefail
shim=$1 programs=$2 mode=$3
if [[ ! -x $programs/xblat3d || ! -e $programs/libblas.so.3 ]]; then
  echo "skipped: it needs libblas-test and libblas3"
  exit 77
fi
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

# The reference library beside them has the routines that we lack.
run() {
  LD_LIBRARY_PATH=$programs LD_PRELOAD=$shim REPRO_MODE=$mode REPRO_STRICT=1 REPRO_VERBOSE=1 "$programs/$1" <"$2" \
    >>log 2>&1 && return
  tail log
  echo "failed: $1"
  exit 1
}
for p in s d; do
  run "xblat1$p" /dev/null
  run "x${p}cblat1" /dev/null
  for level in 2 3; do
    run "xblat$level$p" "$programs/${p}blat$level.in"
    run "x${p}cblat$level" "$programs/${p}in$level"
  done
done
cat ./*.out >>log

expect() {
  grep -Eq "$1" log && return
  cat log
  echo "missing: $1"
  exit 1
}
if grep -E 'FAIL|FATAL|SUSPECT|ABANDONED|\*\*\*\*' log; then exit 1; fi
for routine in {s,d}{gemm,gemv,syrk,dot,asum,nrm2}; do
  expect "repro: ${routine}_ runs in $mode mode"
  expect "repro: cblas_$routine runs in $mode mode"
done
for routine in {s,d}{gemm,gemv,syrk}; do
  expect "${routine^^} +PASSED THE TESTS OF ERROR-EXITS"
  expect "${routine^^} +PASSED THE COMPUTATIONAL TESTS"
  for part in "TESTS OF ERROR-EXITS" COLUMN-MAJOR ROW-MAJOR; do expect "cblas_$routine +PASSED THE $part"; done
done
expect 'END OF TESTS'
echo "$(grep -c PASS log) passes"
