#!/usr/bin/env bash
# One whole node of CPUs.
#
#   sbatch jobs/slurm/cpu-node.sbatch train atlas.h5ad --batch-key donor --out run
#
#SBATCH --job-name=syncyte
#SBATCH --nodes=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=4:00:00
PATH=$PATH:$SLURM_SUBMIT_DIR/build/bin
exec syncyte-launch "$@"
