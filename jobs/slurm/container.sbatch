#!/usr/bin/env bash
# One container for each rank; a node's ranks still share one copy. It needs only Apptainer or Singularity, and an
# image from containers/. The first argument is the image. With --gres=gpu:N, give as many --ntasks-per-node.
#
#   sbatch jobs/slurm/container.sbatch syncyte.sif train atlas.h5ad --batch-key donor --out run
#
#SBATCH --job-name=syncyte
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=16
#SBATCH --mem=0
#SBATCH --time=4:00:00
set -euo pipefail
image=${1:?Give the image, and then a command of syncyte}
runtime=$(command -v apptainer || command -v singularity) || {
  echo "Neither apptainer nor singularity is on the PATH. Load its module before sbatch." >&2
  exit 2
}
# The image's PMIx is not Slurm's own, so the two keep to what all versions share.
export PMIX_MCA_gds=hash PMIX_MCA_psec=native
exec srun --mpi=pmix --kill-on-bad-exit "--cpus-per-task=$SLURM_CPUS_PER_TASK" \
  "$runtime" exec ${SLURM_JOB_GPUS:+--nv} "$image" syncyte "${@:2}"
