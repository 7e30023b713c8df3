# The part `program` of run.sh: the packed program on simulated cells. It takes cuBLAS and NCCL from torch's wheels.
# shellcheck shell=bash disable=SC2154
cells=${SYNCYTE_GPU_CELLS:-2000000}
genes=${SYNCYTE_GPU_GENES:-2000}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
job program.log unpack 60 tar -xf build-gpu-pack/syncyte.tar.xz -C "$work" || return
LD_LIBRARY_PATH=$work/lib$(printf ':%s' "$torch"/../nvidia/*/lib)${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export LD_LIBRARY_PATH OPAL_PREFIX=$work PRTE_PREFIX=$work PMIX_PREFIX=$work PATH=$work/bin:$PATH
syncyte=$work/bin/syncyte
ranks() { job program.log "$1" "$2" "$work/bin/syncyte-mpirun" -np "$3" "$syncyte" "${@:4}"; }
alone() { job program.log "$1" "$2" "$syncyte" "${@:3}"; }
# A run that has fallen back to the CPUs ends well too.
used_cuda() { job program.log "  on the cuda engine" 5 grep -q '^  "engine": "cuda"' "$work/$1/run.json"; }

alone "simulate $cells cells" 120 simulate --cells "$cells" --genes "$genes" --nonzeros-per-cell $((genes / 7)) --out "$work/atlas.h5ad"
alone "simulate a tenth" 30 simulate --cells $((cells / 10)) --genes "$genes" --nonzeros-per-cell $((genes / 7)) --out "$work/few.h5ad"
alone "train, by default" 90 train "$work/atlas.h5ad" --batch-key batch --out "$work/whole" && used_cuda whole &&
  cp "$work/whole/run.json" "$out/run.json"

short=(train "$work/few.h5ad" --batch-key batch --device cuda --blocks-per-step 2 --max-epochs 2 --report=false)
alone "train briefly" 40 "${short[@]}" --out "$work/unbroken" && used_cuda unbroken
job program.log "stop at a checkpoint" 40 bash -c '"$@"; (($? == 75))' - "$syncyte" "${short[@]}" --max-time 0s --out "$work/resumed"
alone "resume" 40 "${short[@]}" --resume --out "$work/resumed" &&
  job program.log "  to the same model" 5 cmp "$work/unbroken/model.pt" "$work/resumed/model.pt"
ranks "two ranks on one GPU" 60 2 "${short[@]/#cuda/0}" --out "$work/shared" && used_cuda shared

for device in cuda cpu; do
  alone "embed on $device" 40 embed "$work/unbroken" "$work/few.h5ad" --device "$device" --out "$work/$device.h5ad"
  alone "de on $device" 40 de "$work/unbroken" "$work/few.h5ad" --groupby batch --mode change --device "$device" --out "$work/$device.csv"
done

job benchmark.log "doctor --benchmark" 60 "$syncyte" doctor --benchmark --device cuda
for cores in 1 2 4 8 16; do
  if ((cores > $(nproc))); then break; fi
  job benchmark.log "the cpu engine on $cores cores" 40 "$work/bin/syncyte-mpirun" -np "$cores" "$syncyte" doctor --benchmark --device cpu --threads 1
done
grep -h '^==\|^Trained\|^Embedded\|^Wrote [0-9]\|warning' "$out/program.log" | cut -c 1-200
grep -h '^==\|^default\|^brain' "$out/benchmark.log"
