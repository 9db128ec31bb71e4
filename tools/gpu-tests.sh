#!/usr/bin/env bash
# Runs a bundle's GPU tests, the programs side by side, and prints the logs of those that fail.
# Those of the command line need pytest, numpy, onnx and onnxruntime.
cd "$(dirname "$0")" || exit
logs=${1:-$(mktemp -d)}
mkdir -p "$logs"
logged() {
  local name=$1
  shift
  timeout "${TEST_SECONDS:-300}" "$@" >"$logs/$name.log" 2>&1 ||
    mv "$logs/$name.log" "$logs/$name.failed"
}
for program in bin/test_*; do
  shards=1
  [[ $program == bin/test_engine_properties ]] && shards=5
  for ((shard = 0; shard < shards; shard++)); do
    GTEST_TOTAL_SHARDS=$shards GTEST_SHARD_INDEX=$shard \
      logged "${program##*/}.$shard" "$program" --gtest_filter='*Gpu*' &
  done
done
for folder in cli model_tuning; do
  DYNOTUNE_BUILD=$PWD logged "$folder" python3 -m pytest -q -rs "tests/$folder" -k gpu &
done
DYNOTUNE_BUILD=$PWD logged release python3 -m pytest -q -rs tests/release/test_stored_files.py -k gpu &
wait
grep -H '^\[  \(PASSED\|SKIPPED\) *\] [0-9]\| passed\| skipped' "$logs"/*.log
compgen -G "$logs/*.failed" >/dev/null || exit 0
tail -n 40 "$logs"/*.failed
exit 1
