# From the root of the repository: docker build -f deploy/Dockerfile -t knnstream:0.3.0 .

FROM python:3.11-slim-bookworm AS base
# Kernels compiled for the builder's own processor would be compiled again on any other.
ENV PATH=/opt/knnstream/bin:$PATH \
    NUMBA_CPU_NAME=generic \
    NUMBA_CACHE_DIR=/opt/knnstream/kernels

FROM base AS build
COPY . /source
RUN python -m venv /opt/knnstream \
    && /opt/knnstream/bin/pip install --no-cache-dir "/source[avro,excel,meaning,parquet,protobuf,serve,teacher]" \
    && /opt/knnstream/bin/python -c "from knnstream.model.model import warm_up; warm_up()" \
    && /opt/knnstream/bin/python -c "from knnstream.model.preparing import warm_up_meaning; warm_up_meaning()"

FROM base
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin knnstream \
    && install -d -o 10001 -g 10001 /var/cache/knnstream /var/backups/knnstream
COPY --from=build /opt/knnstream /opt/knnstream
COPY deploy/backup.sh deploy/backup-daily.sh /opt/knnstream/bin/
# A model.encoder from the hub is downloaded to HF_HOME: mount a volume there if the root is read-only.
ENV KNNSTREAM_METRICS__HOST=0.0.0.0 \
    KNNSTREAM_SERVE__HOST=0.0.0.0 \
    KNNSTREAM_SERVE__METRICS_PORT=9464 \
    HF_HOME=/var/cache/knnstream
USER 10001:10001
EXPOSE 9464 8400
HEALTHCHECK --interval=15s --timeout=5s --start-period=2m \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:9464/healthz')"]
ENTRYPOINT ["knnstream"]
CMD ["run"]
