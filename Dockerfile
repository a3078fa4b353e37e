FROM python:3.12-slim-bookworm AS build
WORKDIR /source
COPY . .
# As constraints, the lock pins what the service needs and leaves the development tools out.
RUN python -m venv /opt/surefoot \
    && /opt/surefoot/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.12-slim-bookworm
RUN useradd --uid 10001 --create-home surefoot && install -d -o surefoot -g surefoot /data
COPY --from=build /opt/surefoot /opt/surefoot
# The service refuses to listen on 0.0.0.0 without a token: give SUREFOOT_TOKEN when the container starts.
ENV PATH=/opt/surefoot/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/home/surefoot/kernels \
    SUREFOOT_DATA_DIR=/data \
    SUREFOOT_HOST=0.0.0.0
USER 10001
WORKDIR /home/surefoot
# Compile the kernels now, so that a container does not at every start.
RUN python -c "import ensemble; ensemble.warm_up()"
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["surefoot"]
CMD ["serve"]
