#!/bin/sh
# Writes a dated backup into FOLDER. Only then does it delete those older than KEEP_DAYS.
#   backup.sh FOLDER [options of `knnstream state export`]
set -eu
folder=$1
shift

knnstream state export "$folder/knnstream-$(date -u +%Y%m%dT%H%M%SZ).knn" "$@"
days=${KEEP_DAYS:-14}
case $days in
    0* | *[!0-9]*)
        echo "KEEP_DAYS must be a whole number, 1 or more" >&2
        exit 2
        ;;
esac
find "$folder" -maxdepth 1 -name 'knnstream-*.knn' -mmin "+$((days * 1440))" -delete
