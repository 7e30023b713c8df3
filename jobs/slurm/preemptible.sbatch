#!/usr/bin/env bash
# A job for short or pre-emptible queues. It saves five minutes before its time is up, or when it is pre-empted,
# and goes back in the queue until the run is finished. It suits train, annotate and map.
#
#   sbatch jobs/slurm/preemptible.sbatch train atlas.h5ad --batch-key donor --out run
#
#SBATCH --job-name=syncyte
#SBATCH --nodes=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=1:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
PATH=$PATH:$SLURM_SUBMIT_DIR/build/bin
most_restarts=50

# Without B: Slurm would warn only job steps, and mpirun's ranks on this node are in none. So this shell takes the
# warning, and srun or mpirun passes it on. SIGTERM reaches the ranks from Slurm, and this shell must outlive them.
trap 'signalled=true; kill -USR1 $! 2>/dev/null' USR1
trap 'signalled=true' TERM
syncyte-launch "$@" --resume &
signalled=true
while $signalled; do
  signalled=false
  wait $!
  status=$?
done

# 75 is a run that has saved and wants to go on, and 138 one that was warned before it could listen. The limit itself
# ends one that was loading, or writing its results.
# Slurm requeues a pre-empted job without being asked, and a cancelled one must stay so.
if [[ $status -eq 75 || $status -eq 138 ||
  ($status -ne 0 && $(squeue --noheader --states=all --jobs="$SLURM_JOB_ID" --format=%r) == TimeLimit) ]]; then
  if ((${SLURM_RESTART_COUNT:-0} < most_restarts)); then
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "The job has been restarted $most_restarts times. Submit it again to go on, with a longer --time." >&2
  fi
fi
exit "$status"
