#!/usr/bin/env bash
# One command on a Ray cluster of whole nodes, as docs/slurm.md describes:
#   sbatch --nodes 4 --gpus-per-node 4 slurm/cluster.sbatch sweep ple --benchmark cfid-5
# The nodes must be exclusive: when the command ends, Ray stops all of your Ray processes on them.
#SBATCH --job-name=everlearn --exclusive --mem=0 --ntasks-per-node=1
#SBATCH --requeue --open-mode=append --signal=B:USR1@120
set -euo pipefail
export HF_HUB_OFFLINE=${HF_HUB_OFFLINE:-1} RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled:
export RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
head=$(hostname):6379 began=$(mktemp -u)
resources=(--num-cpus "$SLURM_CPUS_ON_NODE" --num-gpus "${SLURM_GPUS_ON_NODE:-0}")
if ((${SLURM_MEM_PER_NODE:-0})); then
  resources+=(--memory $((SLURM_MEM_PER_NODE * 900000)) --object-store-memory $((SLURM_MEM_PER_NODE * 100000)))
fi

# Near the time limit, the job goes back into the queue, and later continues from its checkpoints.
trap '((${SLURM_RESTART_COUNT:-0} < 20)) && scontrol requeue "$SLURM_JOB_ID" || true' USR1
srun --cpus-per-task "$SLURM_CPUS_ON_NODE" \
  ray symmetric-run --address "$head" --min-nodes "$SLURM_JOB_NUM_NODES" "${resources[@]}" --include-dashboard=false \
  -- bash -c 'touch "$0" && exec everlearn "$@"' "$began" "$@" --address "$head" &
wait $! || wait $! # The signal interrupts the first wait.
rm "$began" # symmetric-run exits 0 even if Ray never started
