# From the repository's root: docker build -f infra/Dockerfile -t slideseek .
FROM python:3.11-slim

# DeepSpeed and Triton compile kernels on first use, and KubeRay's probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends g++ wget wordnet-base && rm -rf /var/lib/apt/lists/*
COPY . /source
RUN pip install --no-cache-dir --constraint /source/infra/constraints.txt /source "ray[default]" psycopg2-binary \
    && rm -r /source \
    && useradd --create-home --uid 1000 slideseek \
    && install -d -o slideseek /state
USER slideseek
ENV SLIDESEEK_HOME=/state DO_NOT_TRACK=true RAY_USAGE_STATS_ENABLED=0 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false MLFLOW_DISABLE_TELEMETRY=true
WORKDIR /state
CMD ["slideseek", "--help"]
