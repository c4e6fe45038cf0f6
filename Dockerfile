FROM python:3.11-slim

# "cpu" installs PyTorch without CUDA. Empty installs its usual build, which brings its own CUDA libraries.
ARG TORCH=cpu
RUN --mount=target=/source pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode ${TORCH:+--torch-backend=$TORCH} /source \
    && useradd --uid 1000 --create-home --home-dir /data hcep

USER hcep
WORKDIR /data
VOLUME /data
ENV HCEP_HOME=/data/hcep HF_HOME=/data/models HCEP_DATA_ROOTS=/images
EXPOSE 8501
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8501/_stcore/health', timeout=10)"]
CMD ["hcep", "app", "--host", "0.0.0.0", "--port", "8501"]
