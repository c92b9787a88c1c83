# Ray runs any code that it is sent, so only this job's processes get the token. It stays out of files and arguments.
RAY_AUTH_TOKEN=$("$python" -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# A node's name in Slurm need not resolve, so another node is asked what address it sees this one at.
head_name=$SLURMD_NODENAME
if ((SLURM_JOB_NUM_NODES > 1)); then
  head=$(srun --nodes=1 --ntasks=1 --exclude="$head_name" printenv SLURM_LAUNCH_NODE_IPADDR)
else
  head=127.0.0.1
  # Without this, Ray replaces that address with the host's own.
  export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
fi
port=$((20000 + SLURM_JOB_ID % 10000))
# Short, since Ray puts sockets in it.
folder=/tmp/ray-$UID-$SLURM_JOB_ID

# This node's end of the route to the head. Nothing is sent.
own_address() {
  "$python" -c 'import socket, sys
route = socket.socket(type=socket.SOCK_DGRAM)
route.connect((sys.argv[1], 1))
print(route.getsockname()[0])' "$head"
}

start_ray() {
  local common=(--block --num-cpus="$SLURM_CPUS_ON_NODE" --num-gpus="${SLURM_GPUS_ON_NODE:-0}"
    --node-ip-address="$(own_address)" --node-name="$SLURMD_NODENAME"
    --object-store-memory=1000000000 --min-worker-port=0 --max-worker-port=0)
  if [[ $SLURMD_NODENAME == "$head_name" ]]; then
    "$python" -m ray.scripts.scripts start --head --port="$port" --include-dashboard=false --temp-dir="$folder" \
      "${common[@]}"
  else
    await_head
    "$python" -m ray.scripts.scripts start --address="$head:$port" "${common[@]}"
  fi
}

await_head() {
  for _ in {1..300}; do
    if (: <"/dev/tcp/$head/$port") 2>/dev/null; then return; fi
    sleep 1
  done
  echo "passsearch: error: Ray did not start at $head:$port. See the lines above." >&2
  return 1
}

export python head_name head port folder
export -f own_address start_ray await_head
# A lost node must not end the others.
srun --export=ALL --no-kill --kill-on-bad-exit=0 --wait=0 --cpu-bind=none \
  ${SLURM_CPUS_PER_TASK:+--cpus-per-task="$SLURM_CPUS_PER_TASK"} bash -c start_ray >/dev/null &
ray=$!
trap '{ kill "$ray"; wait "$ray"; } 2>/dev/null || true; srun --overlap rm -rf "$folder" 2>/dev/null || true' EXIT
await_head

"$python" "${tune[@]}" --address="$head:$port" --nodes="$SLURM_JOB_NUM_NODES" &
search=$!
# Slurm warns this shell alone, so Ray is still there while the search confirms its leaders.
trap 'kill -TERM "$search"' TERM
status=0
wait "$search" || status=$?
if kill -0 "$search" 2>/dev/null; then wait "$search" || status=$?; fi
exit "$status"
