#!/usr/bin/env bash
# A build server (node 1) skips a changed file, because the clock of the file server (node 2) is ten
# minutes behind. Version vectors need no clock, and notice the change.
#
#     ./cluster exec -n 3 -- examples/build-server.sh
set -euo pipefail
cluster=${CLUSTER:-$(dirname "$0")/../cluster}
credentials=${REDIS_URL:?run this under \'cluster exec -n 3 --\'}
credentials=${credentials%@*}
export REDISCLI_AUTH=${credentials##*:}

on_build_server() { redis-cli -s "$CLUSTER_DIR/node-1.sock" "$@"; }
on_file_server() { redis-cli -s "$CLUSTER_DIR/node-2.sock" "$@"; }

microseconds() { "$1" TIME | { read -r seconds && read -r part && echo $((seconds * 1000000 + part)); }; }
version() { on_build_server DGET main.c | sed -n 1p; }

edit() {
    echo "edit: $1"
    on_file_server MSET main.c "$1" main.c:modified "$(microseconds on_file_server)" >/dev/null
}

built_at=0
build_by_time() {
    if (($(on_build_server GET main.c:modified) > built_at)); then
        built_at=$(microseconds on_build_server)
        echo "  by time: compiled"
    else
        echo "  by time: skipped"
    fi
}

built_version=
build_by_version() {
    if [ "$(version)" != "$built_version" ]; then
        built_version=$(version)
        echo "  by version: compiled"
    else
        echo "  by version: skipped"
    fi
}

build() {
    build_by_time
    build_by_version
}

edit 'return 1;'
build
echo "no edit"
build

"$cluster" skew 2 -10m
edit 'return 2;'
build

# Synchronisation would take two hours over this, as simulated/build-server.scenario shows.
"$cluster" reset
echo "the clocks are right again"
edit 'return 3;'
build
