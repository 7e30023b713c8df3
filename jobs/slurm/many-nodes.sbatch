#!/usr/bin/env bash
# Several whole nodes, which must be alike. The doctor goes first, so the log shows what the network can do.
#
#   sbatch --nodes=4 jobs/slurm/many-nodes.sbatch train atlas.pack --batch-key donor --out run
#
#SBATCH --job-name=syncyte
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=4:00:00
PATH=$PATH:$SLURM_SUBMIT_DIR/build/bin
syncyte-launch doctor
exec syncyte-launch "$@"
