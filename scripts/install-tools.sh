#!/bin/sh
# Installs the programs that the tests run, if they are missing: with apt when run as root, else
# from conda-forge into .cache/tools. One that cannot be had is reported, and its tests will skip.
# With the argument `servers`, it installs only what Kafka and Redis need, and with `teacher`
# llama-server too.
set -eu
cd "$(dirname "$0")/.."
tools="$PWD/.cache/tools"
PATH="$PATH:$tools/bin"

has() {
    command -v "$1" >/dev/null
}

from_apt() {
    [ "$1" != - ] && has apt-get && [ "$(id -u)" = 0 ] || return 1
    [ -n "${lists_are_fresh:-}" ] || apt-get update -qq || return 1
    lists_are_fresh=yes
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$1" >/dev/null
}

from_conda() {
    [ "$1" != - ] || return 1
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    if [ -d "$tools/conda-meta" ]; then action=install; else action=create; fi
    "$conda" "$action" --quiet --yes --prefix "$tools" --override-channels -c conda-forge "$1"
}

# Installing Debian's prometheus would start it as a service, on every interface, so only unpack
# it. conda-forge's has no promtool.
unpack_prometheus() (
    has apt-get || exit 1
    [ "$(id -u)" != 0 ] || apt-get update -qq || exit 1
    folder=$(mktemp -d) && cd "$folder" || exit 1
    trap 'rm -rf "$folder"' EXIT
    [ "$(id -u)" != 0 ] || chown _apt . # apt downloads as this user
    apt-get download -qq prometheus || exit 1
    # Since Debian 13 it is a package of its own.
    if apt-cache show promtool 2>/dev/null | grep -q ^Package; then
        apt-get download -qq promtool || exit 1
    fi
    for package in *.deb; do dpkg-deb --extract "$package" . || exit 1; done
    # conda-meta marks the folder as one that conda may install into later.
    mkdir -p "$tools/bin" "$tools/conda-meta" && cp usr/bin/prometheus usr/bin/promtool "$tools/bin"
)

# need PROGRAM APT_PACKAGE CONDA_PACKAGE, with - where there is no such package
need() {
    has "$1" && return
    echo "Installing $1"
    from_apt "$2" || from_conda "$3" ||
        echo "Could not install $1 (apt: $2, conda-forge: $3). Tests that need it will skip." >&2
}

need redis-server redis-server redis-server
need java default-jre-headless openjdk
need mvn maven maven
[ "${1:-}" != teacher ] || need llama-server - llama.cpp
[ -z "${1:-}" ] || exit 0
need openssl openssl openssl
need chromium-headless-shell chromium-headless-shell -
need kustomize - kustomize
need docker-compose - docker-compose
if ! has prometheus || ! has promtool; then
    echo "Installing prometheus and promtool"
    unpack_prometheus || echo "Could not install prometheus. Tests that need it will skip." >&2
fi
