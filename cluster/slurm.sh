#!/bin/bash
# One study in a Slurm allocation. With hybrid-mil's environment active and a shared folder for DIR:
#   sbatch cluster/slurm.sh STUDY --out DIR
# Flags of sbatch, before the script's name, replace the lines below. Ask for memory with --mem.
# After a time limit, submit the job again: it resumes.
#SBATCH --job-name=hybrid-mil
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=16G
#SBATCH --time=01:00:00
set -euo pipefail

# The script runs on this node, and so does the driver.
head=$SLURMD_NODENAME
mapfile -t others < <(scontrol show hostnames "$SLURM_JOB_NODELIST" | grep -vxF "$head")

# Ray would count the whole node. The object store holds the data, and the workers get the rest.
cores=$SLURM_CPUS_PER_TASK
bytes=$(python -c 'from hybrid import allowance; print(allowance.memory())')
object_store=$((bytes * 3 / 10))

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_worker_niceness=0
export RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE=1
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN
# Not /tmp/ray, which another user may own. Sockets lie in it, so its name must be short.
export RAY_TMPDIR=/tmp/hybrid-mil-$SLURM_JOB_ID
rm -rf "$RAY_TMPDIR"  # a requeued job keeps its id

# Nodes may be shared, with another Ray too, so no port is fixed.
read -r port client_port < <(python -c '
import socket
print(*(probe.getsockname()[1] for probe in [socket.create_server(("", 0)) for _ in range(2)]))')

start_ray() {
  # Some versions of srun don't inherit --cpus-per-task.
  srun --nodes=1 --ntasks=1 --cpus-per-task="$cores" --nodelist="$1" \
    ray start --block --num-cpus="$cores" --memory=$((bytes - object_store)) \
    --object-store-memory="$object_store" --min-worker-port=0 --max-worker-port=0 \
    --dashboard-agent-listen-port=0 "${@:2}" >/dev/null &
}

head_ip=$(getent ahostsv4 "$(scontrol show node "$head" | grep -oP 'NodeAddr=\K\S+')" | awk 'NR == 1 {print $1}')
start_ray "$head" --head --node-ip-address="$head_ip" --port="$port" \
  --ray-client-server-port="$client_port" --include-dashboard=false
head_step=$!
until [[ -e $RAY_TMPDIR/ray/ray_current_cluster ]]; do
  if ! kill -0 "$head_step" 2>/dev/null; then
    echo "Ray's head did not start on $head. Its reason is above. Submit the job again." >&2
    exit 1
  fi
  sleep 1
done
for node in "${others[@]}"; do
  start_ray "$node" --address="$head_ip:$port"
done

# At the time limit Slurm ends Ray too, and the driver would wait a minute for it. `timeout 0` sets
# no limit of its own: it passes the signal on, and then allows five seconds.
exec timeout --kill-after=5 0 hybrid-mil run "$@" --address "$head_ip:$port"
