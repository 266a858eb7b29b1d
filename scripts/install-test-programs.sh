#!/usr/bin/env bash
# Installs the system programs that some tests drive. Without root it only says which are missing,
# and the tests that need one are skipped.
set -euo pipefail

missing=()
need() { compgen -G "$1" >/dev/null || command -v "$1" >/dev/null || missing+=("$2"); }
need pdftotext poppler-utils
need chromium chromium
need node nodejs
need npm npm
need promtool prometheus
need '/usr/lib/postgresql/*/bin/initdb' postgresql
[ ${#missing[@]} -gt 0 ] || exit 0

if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
  echo "To run every test, install: ${missing[*]}" >&2
  exit 0
fi
echo "Installing ${missing[*]}" >&2
# The tests start their own servers, so the packages must not start theirs.
if [ ! -e /usr/sbin/policy-rc.d ]; then
  printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
  chmod +x /usr/sbin/policy-rc.d
  trap 'rm /usr/sbin/policy-rc.d' EXIT
fi
apt-get update -qq || echo "Some package sources could not be read." >&2
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
