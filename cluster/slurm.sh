#!/bin/bash
# One study in a Slurm allocation. With hybrid-mil's environment active and a shared home folder:
#   sbatch cluster/slurm.sh STUDY --out DIR
# After a time limit, submit it again: it resumes.
#SBATCH --job-name=hybrid-mil
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00
set -euo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
head_ip=$(getent ahostsv4 "${nodes[0]}" | awk 'NR == 1 {print $1}')
port=$((20000 + SLURM_JOB_ID % 10000))  # nodes may be shared with another Ray

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN

start_ray() {
  srun --nodes=1 --ntasks=1 --nodelist="$1" \
    ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" &
}

start_ray "${nodes[0]}" --head --node-ip-address="$head_ip" --port="$port" --include-dashboard=false
for _ in $(seq 60); do
  ray status --address="$head_ip:$port" >/dev/null 2>&1 && break
  sleep 2
done
for node in "${nodes[@]:1}"; do
  start_ray "$node" --address="$head_ip:$port"
done

# This script runs on the first node. Slurm ends Ray when it returns.
hybrid-mil run "$@" --address "$head_ip:$port"
