FROM debian:trixie-slim AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3-venv \
    && python3 -m venv /opt/webnn
WORKDIR /source
COPY . .
ARG EXTRAS=onnx,s3
RUN PIP_CONSTRAINT=constraints.txt PIP_BUILD_CONSTRAINT=constraints.txt \
    /opt/webnn/bin/pip install --no-cache-dir ".[${EXTRAS}]"

FROM debian:trixie-slim
# mesa-vulkan-drivers has the software, AMD and Intel drivers. NVIDIA's is mounted by its container
# toolkit, and needs libegl1 and libxext6. Mesa comes from the backports on the same mirror, because
# the software driver of Debian 13 itself takes over twice as long on our kernels.
RUN apt-get update \
    && mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: trixie' | head -n 1) \
    && echo "deb $mirror trixie-backports main" > /etc/apt/sources.list.d/backports.list \
    && apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libvulkan1 libxext6 python3 \
    && apt-get install -y --no-install-recommends -t trixie-backports libegl1 mesa-vulkan-drivers \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home webnn \
    && install -d -o webnn -g webnn /data
COPY --from=build /opt/webnn /opt/webnn
# Everything that is written goes under /data, so the root file system can be read-only.
ENV PATH=/opt/webnn/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    TMPDIR=/data \
    XDG_CACHE_HOME=/data/cache \
    WEBNN_STORE=/data/graphs \
    WEBNN_HOST=0.0.0.0 \
    WEBNN_PORT=8000
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# The certificate, if there is one, is for another name than loopback.
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s \
    CMD ["python3", "-c", "import httpx, os; scheme = 'https' if os.getenv('WEBNN_TLS_CERT') else 'http'; httpx.get(f'{scheme}://127.0.0.1:{os.environ[\"WEBNN_PORT\"]}/readyz', trust_env=False, verify=False).raise_for_status()"]
ENTRYPOINT ["webnn-server"]
CMD ["serve"]
