#!/usr/bin/env bash
# Sets up what is missing and runs one benchmark: tests/bench/run.sh speed --shapes brain
# Inputs and runs go to build/bench. Time only on an otherwise idle machine.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)

if [[ ! -f $root/tests/bench/${1:-}.py || $1 =~ ^(common|shapes|rivals|model_sets|model_scores|model_rival|latents|graph_rival|study_rivals)$ ]]; then
  echo "Usage: tests/bench/run.sh everything | model_time | model_quality | model_labels | speed | threads | accelerate | many_models | figure | pictures | atlas | same_result | schedule | genes | graph | novelty | doublets | proteins | study | largest | object_store | workflow_speed | workflow_result [--help]" >&2
  exit 2
fi
"$root/jobs/setup.sh" benchmarks
PYTHONPATH=$root/tests:$root/.deps/scores PYTHONWARNINGS=ignore exec "$root/.deps/peer/bin/python" -m "bench.$1" "${@:2}"
