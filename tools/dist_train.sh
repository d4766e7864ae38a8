#!/usr/bin/env bash
# Train on several GPUs, or in several CPU processes: tools/dist_train.sh CONFIG PROCESSES [arguments of train]
set -euo pipefail
if [ $# -lt 2 ]; then
  echo "usage: $0 CONFIG PROCESSES [arguments of train]" >&2
  exit 2
fi
exec "${PYTHON:-python}" -m torch.distributed.run \
  --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" --nproc-per-node="$2" \
  --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
  -m mmagri train "$1" --launcher pytorch "${@:3}"
