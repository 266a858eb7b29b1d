#!/usr/bin/env bash
# Puts the programs that the deployment tests drive into ~/.cache/hyperframes/tools/bin. It needs no root.
# What cannot be had is reported, and the tests that need it are skipped.
set -euo pipefail
tools=${XDG_CACHE_HOME:-$HOME/.cache}/hyperframes/tools

from_conda_forge() {
  command -v micromamba >/dev/null &&
    micromamba "$([ -d "$tools/conda-meta" ] && echo install || echo create)" --yes --quiet --prefix "$tools" \
      --override-channels --channel conda-forge \
      kubernetes-helm kubernetes-client kubernetes-server etcd docker-compose grpcurl
}

# Debian 13's NATS is a static program, so it runs on older systems too. It comes from the mirror that apt already uses.
from_debian_13() (
  keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  command -v apt-get >/dev/null && [ -e $keyring ] || exit 1
  # shellcheck disable=SC2016  # The field is apt's to expand.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  [ -n "$mirror" ] && work=$(mktemp -d) || exit 1
  trap 'rm -rf "$work"' EXIT
  cd "$work" && mkdir -p lists/partial "$tools/bin" || exit 1
  echo "deb [signed-by=$keyring] $mirror trixie main" >sources.list
  own=(-qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$work/lists"
    -o "Dir::Cache=$work" -o Debug::NoLocking=1)
  apt-get "${own[@]}" update && apt-get "${own[@]}" download nats-server && dpkg-deb --extract nats-server_*.deb root &&
    install root/usr/sbin/nats-server "$tools/bin/nats-server"
)

[[ -x $tools/bin/helm && -x $tools/bin/grpcurl ]] || from_conda_forge ||
  echo "No helm, kubectl, kube-apiserver, etcd, docker-compose or grpcurl: they come from conda-forge, with micromamba." >&2
[ -x "$tools/bin/nats-server" ] || from_debian_13 ||
  echo "No NATS 2.10 or later: it comes from Debian 13, through apt." >&2
