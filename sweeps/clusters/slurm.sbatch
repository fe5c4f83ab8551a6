#!/usr/bin/env bash
# Runs a sweep across a SLURM allocation, and requeues itself until the sweep is done.
#   sbatch --nodes=4 sweeps/clusters/slurm.sbatch SWEEP --store /shared/store [--set ...]
# Submit it with the project's environment active. docs/cluster.md has the steps.
#SBATCH --job-name=tradeoff
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --gres=gpu:1
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

say() { echo "slurm.sbatch: $*" >&2; }

# Usage: start_ray FOLDER OPTION... Its ports are free ones, since other jobs may share the node.
start_ray() {
  local folder=$1 name address
  shift
  name=$(scontrol --oneliner show node "$SLURMD_NODENAME" | grep -oP 'NodeAddr=\K\S+')
  address=$(getent ahostsv4 "$name" | awk 'NR == 1 {print $1}')
  # Debian's /etc/hosts gives a machine's own name this address, which no other node can reach.
  [[ $address != 127.0.1.1 ]] || address=$(hostname --all-ip-addresses | awk '{print $1}')
  exec ray start --block --node-ip-address="$address" --temp-dir="$folder/ray" \
    --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 \
    --object-store-memory=134217728 "$@" >"$folder/ray.log" 2>&1
}

# Usage: work HEAD_ADDRESS. Runs on each node, with a cache on that node's own disk.
work() {
  set -euo pipefail
  folder=$(mktemp -d /tmp/tradeoff.XXXXXX) # Short, because Ray keeps sockets in it.
  cache=$(mktemp -d "${SLURM_TMPDIR:-${TMPDIR:-/tmp}}/tradeoff.XXXXXX")
  trap 'rm -rf "$folder" "$cache"' EXIT
  trap 'kill "$!"; wait; exit' TERM
  export TRADEOFF_CACHE=${TRADEOFF_CACHE:-$cache}
  for _ in 1 2 3; do
    start_ray "$folder" --address="$1" \
      --num-cpus="$SLURM_CPUS_ON_NODE" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" &
    wait "$!" || say "Ray ended on $SLURMD_NODENAME: $(tail -n 20 "$folder/ray.log")"
  done
}

# Usage: await PID COMMAND... Repeats the command until it succeeds, while that process lives.
await() {
  until "${@:2}"; do
    kill -0 "$1" 2>/dev/null || return 1
    sleep 1
  done
}

# Before the time limit SLURM sends USR1. The run then saves its trainings and ends.
on_time_limit() {
  say "The time limit is near."
  out_of_time=1
  [[ -z $driver ]] || kill "$driver" 2>/dev/null || true
}

finish() {
  # srun takes TERM as a reason to kill, but passes on the signal that scancel sends to its step.
  [[ -z $workers ]] || { scancel --signal=TERM "$SLURM_JOB_ID" && wait "$workers"; } || true
  [[ -z $head ]] || { kill "$head" 2>/dev/null && wait "$head"; } || true
  rm -rf "$folder"
  if ((requeue)); then
    say "Requeueing."
    scontrol requeue "$SLURM_JOB_ID"
  fi
}

(($#)) || { say "Name a sweep: sbatch slurm.sbatch SWEEP --store FOLDER"; exit 2; }
python -c "import tradeoff" && command -v ray >/dev/null ||
  { say "Activate the project's environment, then submit again."; exit 2; }

head='' workers='' driver='' out_of_time=0 requeue=0
folder=$(mktemp -d /tmp/tradeoff.XXXXXX)
trap finish EXIT
trap on_time_limit USR1

# The token lasts for this allocation, and is in no file and on no command line.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
export RAY_GRAFANA_HOST=DISABLED RAY_PROMETHEUS_HOST=DISABLED RAY_enable_worker_prestart=0
unset RAY_ADDRESS

# The head runs no trial. With this file in its home it does not ask which cloud it is on.
echo '{}' >"$folder/ray_bootstrap_config.yaml"
free_port=$(python -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])')
PYTHONUSERBASE=$(python -m site --user-base || true) HOME=$folder \
  start_ray "$folder" --head --port=0 --ray-client-server-port="$free_port" \
  --include-dashboard=false --num-cpus=0 --num-gpus=0 &
head=$!
await "$head" test -s "$folder/ray/ray_current_cluster" ||
  { say "Ray's head did not start: $(tail -n 20 "$folder/ray.log")"; exit 1; }
address=$(<"$folder/ray/ray_current_cluster")

srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --whole \
  --cpu-bind=none --kill-on-bad-exit=0 --wait=0 --export=ALL \
  bash -c "$(declare -f say start_ray work); work \"\$1\"" work "$address" &
workers=$!

# What a step asks for follows from the nodes that the run finds, so it waits for them all.
python - "$address" "$SLURM_JOB_NUM_NODES" "$workers" <<'PYTHON'
import sys, time, psutil, ray
ray.init(sys.argv[1], logging_level="ERROR")
deadline = time.monotonic() + 300
while (joined := sum(node["Alive"] for node in ray.nodes()) - 1) < int(sys.argv[2]):
    if time.monotonic() > deadline or not psutil.pid_exists(int(sys.argv[3])):
        print(f"slurm.sbatch: Only {joined} of {sys.argv[2]} nodes joined.", file=sys.stderr)
        sys.exit(joined == 0)
    time.sleep(1)
PYTHON

((!out_of_time)) || { say "The time ran out before the sweep began. Raise --time."; exit 1; }
python -m tradeoff run "$@" --address "$address" &
driver=$!
while kill -0 "$driver" 2>/dev/null; do
  if [[ -n $workers ]] && ! kill -0 "$workers" 2>/dev/null; then
    say "No node runs Ray any more."
    workers=''
    kill "$driver"
  fi
  sleep 1
done
status=0
wait "$driver" || status=$?

if ((out_of_time && status != 0 && status != 2)); then
  if ((${SLURM_RESTART_COUNT:-0} < ${TRADEOFF_MAX_REQUEUES:-200})); then
    requeue=1
  else
    say "Requeued ${SLURM_RESTART_COUNT:-0} times, which is TRADEOFF_MAX_REQUEUES. Submit it again."
  fi
fi
exit "$status"
