#!/usr/bin/env bash
# Makes the certificates that rcgen cannot. They are for tests only, and last for a hundred years.
# Needs OpenSSL 3.0: later releases issue no certificate of version 1.
set -euo pipefail
cd "$(dirname "$0")"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=test-authority -days 36500 -keyout "$work/key" -out authority.crt
echo 'subjectAltName = DNS:localhost, IP:127.0.0.1' >"$work/v3"

# issue NAME [OPTION…] signs NAME.key.
issue() {
  openssl req -new -key "$1.key" -subj "/CN=$1/O=system:masters" |
    openssl x509 -req -CA authority.crt -CAkey "$work/key" -set_serial "$RANDOM" -days 36500 -out "$1.crt" "${@:2}"
}
openssl genrsa -traditional -out version-1.key 2048 && issue version-1
openssl genrsa -out rsa-1024.key 1024 && issue rsa-1024 -extfile "$work/v3"
openssl genpkey -algorithm ed25519 -out ed25519.key && issue ed25519 -extfile "$work/v3"
openssl ecparam -name secp384r1 -genkey -out p-384.key && issue p-384 -extfile "$work/v3"
openssl ecparam -name secp521r1 -genkey -out p-521.key && issue p-521 -extfile "$work/v3"
chmod 644 ./*.key
