#!/usr/bin/env bash
# Starts a server, optimizes digits.pb through it, and stops it. `./run demo` builds first.
# usage: demo.sh [OUTPUT_FOLDER]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
out=${1:-build/demo}
PATH=${GRAPHFOLD_BIN:-$PWD/build/bin}:$PATH
mkdir -p "$out"

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

# Port 0 lets the system pick one that is free; the log says which.
: >"$out/server.log"
graphfold-server --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0 >>"$out/server.log" 2>&1 &
server=$!
trap 'kill "$server" 2>/dev/null && wait "$server"' EXIT
for _ in $(seq 300); do
  address=$(grep -oP -m 1 'listening on \K[0-9.:]+' "$out/server.log") && break
  kill -0 "$server" 2>/dev/null || break
  sleep 0.1
done
if [ -z "$address" ]; then
  echo "The server did not start:" >&2
  cat "$out/server.log" >&2
  exit 1
fi
echo "graphfold-server is listening on $address."
echo "digits.pb is a small CNN that reads handwritten digits; docs/demo/train_digits.py made it."

show graphfold optimize docs/demo/digits.pb -o "$out/digits_folded.pb" \
  --inputs image --outputs probabilities --server "$address" --html "$out/report.html"

printf '\nOpen %s in a browser to see each rewrite drawn.\n' "$out/report.html"
