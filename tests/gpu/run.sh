#!/usr/bin/env bash
# All that a machine with a GPU can show, within ten minutes and with no network.
#
#   tests/gpu/run.sh [--out DIR] [build] [check] [speed] [sanitize]    by default all four
#   tests/gpu/run.sh [--out DIR] program                               once pack.sh has run on another machine
#
# The first builds the GPU module, checks it against LibTorch, times it beside PyTorch, and runs compute-sanitizer.
# It needs nvcc, CMake, and a python3 that has torch. The second runs the whole program; see program.sh.
# Each job is a process of its own with a time limit. DIR, by default build-gpu/results, gets a log for each part as
# it goes, and summary.txt with a line for each job.
set -uo pipefail
out=
if [[ ${1:-} == --out ]]; then out=$(realpath -m "${2:?Give --out a folder}") && shift 2; fi
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
build=${SYNCYTE_GPU_BUILD:-$PWD/build-gpu}
out=${out:-$build/results}
python=${PYTHON:-python3}
parts=" ${*:-build check speed sanitize} "
for part in $parts; do
  if [[ ! $part =~ ^(build|check|speed|sanitize|program)$ ]]; then
    echo "There is no part $part. Give build, check, speed, sanitize or program." >&2
    exit 2
  fi
done
mkdir -p "$out" || exit
export PYTHONUNBUFFERED=1
deadline=$((SECONDS + ${SYNCYTE_GPU_SECONDS:-570}))
status=0

# job LOG NAME SECONDS COMMAND...
job() {
  local log=$out/$1 name=$2 limit=$(($3 < deadline - SECONDS ? $3 : deadline - SECONDS)) start=$SECONDS verdict=passed
  if [[ $log == *.log ]]; then echo "== $name" >>"$log"; fi
  if ((limit <= 0)); then
    verdict="no time left"
  else
    timeout --kill-after 3 "$limit" "${@:4}" >>"$log" 2>&1 </dev/null
    case $? in
      0) ;;
      124 | 137) verdict="timed out" ;;
      *) verdict=FAILED ;;
    esac
  fi
  printf '%-12s %4d s  %s\n' "$verdict" $((SECONDS - start)) "$name" | tee -a "$out/summary.txt"
  if [[ $verdict == passed ]]; then return; fi
  status=1
  if [[ $verdict == FAILED ]]; then tail -n 3 "$log" | cut -c 1-300 | sed 's/^/    /'; fi
  return 1
}

gpu=$(nvidia-smi --query-gpu=name,driver_version,compute_cap --format=csv,noheader 2>/dev/null | tail -n 1)
echo "${gpu:-nvidia-smi shows no GPU}" | tee -a "$out/summary.txt"
code=compute_75
if [[ $gpu =~ ([0-9]+)\.([0-9])$ ]]; then code=sm_${BASH_REMATCH[1]}${BASH_REMATCH[2]}; fi
torch=${TORCH_ROOT:-$("$python" -c 'import importlib.util; print(importlib.util.find_spec("torch").submodule_search_locations[0])')}

if [[ $parts == *" build "* ]]; then
  job build.log configure 60 cmake -S tests/gpu -B "$build" -DCMAKE_CUDA_ARCHITECTURES=75 -DSYNCYTE_CUDA_CODES="$code" \
    -DTORCH_ROOT="$torch" ${NCCL_ROOT:+"-DNCCL_ROOT=$NCCL_ROOT"} &&
    job build.log build 400 cmake --build "$build" --parallel "$(nproc)"
fi
if [[ $parts != " program " && ! -x $build/check ]]; then
  echo "There is no $build/check. See build.log in $out, or give the part build." >&2
  exit 1
fi

if [[ $parts == *" check "* ]]; then
  for name in $("$build/check" --list || echo "the-list-of-checks"); do job checks.log "$name" 60 "$build/check" "$name"; done
fi

if [[ $parts == *" speed "* ]]; then
  printf '%s\n' '| Shape | Engine | Precision | K | Cells/s | Microseconds a step |' '| --- | --- | --- | --- | --- | --- |' >"$out/speed.md"
  job speed.md "speed of the default model and brain" 70 "$build/speed"
  job speed.md "speed of PyTorch, eager" 30 "$python" tests/gpu/plain_pytorch.py --modes eager
  job speed.md "speed of PyTorch, in a graph" 30 "$python" tests/gpu/plain_pytorch.py --modes graph
  job kernels.md "speed of each kernel" 30 "$build/speed" kernels
  job speed.md "speed of the other shapes" 70 "$build/speed" more
  job speed.md "speed of PyTorch, compiled" 170 "$python" tests/gpu/plain_pytorch.py --modes compiled "compiled graph"
  grep '^|' "$out/speed.md" | cut -d '|' -f 2-6
fi

# racecheck and synccheck slow a kernel a hundredfold, so they get the checks with the smallest models. The errors
# that memcheck would report of the API are those of asking whether an event is done.
if [[ $parts == *" sanitize "* ]]; then
  sanitize() { job sanitizers.log "$1: $2" 40 compute-sanitizer --error-exitcode 1 --tool "$1" "${@:3}" "$build/check" "$2"; }
  for name in training wide_gradients damaged_rows; do sanitize memcheck "$name" --report-api-errors no; done
  for tool in racecheck synccheck; do sanitize "$tool" votes_and_failures; done
  sanitize memcheck gradients --report-api-errors no
fi

# shellcheck source=tests/gpu/program.sh
if [[ $parts == *" program "* ]]; then source tests/gpu/program.sh; fi
exit "$status"
