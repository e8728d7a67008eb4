#!/bin/sh
# Where there is no scheduler: runs backup.sh, with the same arguments, whenever the newest backup
# is a day old. Prometheus reads that backup's time from /metrics.txt.
set -u
pages=$(mktemp -d)
touch "$pages/healthz" # for the image's health check

newest() {
    find "$1" -maxdepth 1 -name 'knnstream-*.knn' -printf '%Ts\n' | sort -n | tail -n 1 | grep . || echo 0
}

publish() {
    echo "knnstream_backup_timestamp_seconds $(newest "$1")" > "$pages/next"
    mv "$pages/next" "$pages/metrics.txt"
}

publish "$1"
python -m http.server --directory "$pages" --bind "${KNNSTREAM_METRICS__HOST:-127.0.0.1}" \
    "${KNNSTREAM_METRICS__PORT:-9464}" > /dev/null 2>&1 &

while true; do
    if [ $(($(date +%s) - $(newest "$1"))) -ge 86400 ]; then
        "$(dirname "$0")/backup.sh" "$@" # If it fails, the next round tries again.
    fi
    publish "$1"
    sleep 600
done
