#!/usr/bin/env bash
# Crates compiled and clean build time of a project with only kkp-kubevirt, and of one with only kube.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

measure() {
  cargo new --quiet --vcs none "$work/$1" && cd "$work/$1"
  printf '%s\n' "${@:2}" >>Cargo.toml
  cp "$root/Cargo.lock" . && cargo fetch --quiet
  SECONDS=0
  crates="$(cargo build 2>&1 | grep -c Compiling)"
  echo "$1: $((crates - 1)) crates, $SECONDS s"
}

measure only-kube 'kube = "5.3"' 'k8s-openapi = { version = "0.29", features = ["latest"] }'
measure only-kkp-kubevirt "kkp-kubevirt = { path = \"$root/kkp-kubevirt\", features = [\"standalone\"] }"
