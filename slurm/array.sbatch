#!/usr/bin/env bash
# One command on a share of one node, as docs/slurm.md describes. In an array, each task trains
# one shard of a study, and a last job without --array logs and reports the whole study:
#   shards=$(sbatch --parsable --array 1-20 slurm/array.sbatch study ple-table-4)
#   sbatch --dependency afterany:$shards slurm/array.sbatch study ple-table-4
#SBATCH --job-name=everlearn --nodes=1 --ntasks=1 --cpus-per-task=2 --mem=8G
#SBATCH --requeue --open-mode=append --signal=B:USR1@120
set -euo pipefail
export HF_HUB_OFFLINE=${HF_HUB_OFFLINE:-1}
if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
  first=$((SLURM_ARRAY_TASK_MIN - 1))
  set -- "$@" --shard "$((SLURM_ARRAY_TASK_ID - first))/$((SLURM_ARRAY_TASK_MAX - first))"
fi

# Near the time limit, the job goes back into the queue, and later continues from its checkpoints.
trap '((${SLURM_RESTART_COUNT:-0} < 20)) && scontrol requeue "$SLURM_JOB_ID" || true' USR1
everlearn "$@" &
wait $! || wait $! # The signal interrupts the first wait.
