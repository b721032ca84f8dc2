#!/usr/bin/env bash
# The paper's 3 x 8 GPUs: sbatch infra/train.sbatch DATASET OUT
# Both folders must be on a file system that all nodes share. A job that is requeued resumes.
#SBATCH --job-name=pathchat
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=72:00:00
#SBATCH --requeue
set -euo pipefail

dataset=${1:?give the data set}
out=${2:?give the output folder}
mkdir -p "$out"
cat > "$out/cluster.yaml" <<SETTINGS
nodes: $SLURM_JOB_NUM_NODES
devices: 8
launcher: [srun, --ntasks-per-node=1, --kill-on-bad-exit=1]
SETTINGS
exec slideseek train "$dataset" --out "$out" --profile paper --config "$out/cluster.yaml"
