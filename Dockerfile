FROM python:3.12.11-slim-bookworm AS build
WORKDIR /source
COPY . .
# As constraints, the lock pins what the service needs and leaves the development tools out.
RUN python -m venv /opt/surefoot \
    && /opt/surefoot/bin/pip install --no-cache-dir --constraint requirements.lock .
# numba drops a compiled kernel if its source's time differs, and an image keeps only whole seconds.
RUN find /opt/surefoot/lib/*/site-packages/ensemble -name '*.py' -exec touch -d 2020-01-01 {} + \
    && NUMBA_CACHE_DIR=/opt/surefoot/kernels /opt/surefoot/bin/python -I -c "import ensemble; ensemble.warm_up()"

FROM python:3.12.11-slim-bookworm
RUN useradd --uid 10001 --no-create-home --home-dir /tmp surefoot && install -d -o 10001 -g 10001 /data
COPY --from=build /opt/surefoot /opt/surefoot
# The service refuses to listen on 0.0.0.0 without a token: give SUREFOOT_TOKEN when the container starts.
ENV PATH=/opt/surefoot/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/tmp/kernels \
    SUREFOOT_DATA_DIR=/data \
    SUREFOOT_HOST=0.0.0.0
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# numba reads its cache only from a folder that it can write to, and the root file system may be read-only.
ENTRYPOINT ["sh", "-c", "cp -ru /opt/surefoot/kernels /tmp/ && exec surefoot \"$@\"", "surefoot"]
CMD ["serve"]
