#!/usr/bin/env bash
# One node of 8 GPUs, with a rank for each. The GPUs are asked for by node, not by task: a rank that cannot see the
# others' GPUs cannot use NVLink to them.
#
#   sbatch jobs/slurm/gpu-node.sbatch train atlas.h5ad --batch-key donor --device cuda --out run
#
#SBATCH --job-name=syncyte
#SBATCH --nodes=1
#SBATCH --gres=gpu:8
#SBATCH --ntasks-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --mem=0
#SBATCH --time=4:00:00
PATH=$PATH:$SLURM_SUBMIT_DIR/build/bin
exec syncyte-launch "$@"
