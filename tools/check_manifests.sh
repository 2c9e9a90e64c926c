#!/usr/bin/env bash
# Has a real, throwaway kube-apiserver check deploy/kubernetes (or FOLDER) in a strict dry run,
# pod security included. Needs etcd, kube-apiserver and kubectl on PATH, and uses no cluster.
set -euo pipefail
manifests=$(realpath "${1:-$(dirname "${BASH_SOURCE[0]}")/../deploy/kubernetes}")
scratch=$(mktemp -d)
trap 'kill -KILL $(jobs -p) 2>/dev/null; wait 2>/dev/null; rm -rf "$scratch"' EXIT
cd "$scratch"

free_port() {
  python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}
store=http://127.0.0.1:$(free_port)
port=$(free_port)
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
openssl genrsa -out accounts.key 2048

etcd --listen-client-urls "$store" --advertise-client-urls "$store" \
  --listen-peer-urls http://127.0.0.1:0 >etcd.log 2>&1 &
kube-apiserver --etcd-servers "$store" --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
  --secure-port "$port" --endpoint-reconciler-type none --cert-dir . \
  --token-auth-file tokens.csv --authorization-mode RBAC --service-cluster-ip-range 10.0.0.0/24 \
  --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
  --service-account-issuer graphfold >apiserver.log 2>&1 &

kube() {
  kubectl --kubeconfig /dev/null --cache-dir cache --server "https://127.0.0.1:$port" \
    --certificate-authority apiserver.crt --token "$token" "$@"
}
until kube get --raw /readyz >/dev/null 2>&1; do
  [ $SECONDS -lt 60 ] || { tail etcd.log apiserver.log; exit 1; }
  sleep 0.5
done
# A dry run creates nothing, and the rest cannot be checked without its namespace.
kube apply -f "$manifests/namespace.yaml"
kube apply -k "$manifests" --dry-run=server --validate=strict --warnings-as-errors
