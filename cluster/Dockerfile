# Build in the repository's root:  make wheel && docker build -f cluster/Dockerfile -t hybrid-mil .
FROM python:3.11-slim

# KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
COPY dist/ /opt/hybrid-mil/
# The usual torch brings several GB of GPU libraries. For GPU nodes, add --build-arg CPU_ONLY=
ARG CPU_ONLY=yes
RUN test -z "$CPU_ONLY" || pip install --no-cache-dir --no-deps torch --index-url https://download.pytorch.org/whl/cpu -c /opt/hybrid-mil/constraints.txt
RUN pip install --no-cache-dir "$(ls /opt/hybrid-mil/*.whl)[cluster]" -c /opt/hybrid-mil/constraints.txt
COPY cluster/submit.py /opt/hybrid-mil/

RUN useradd --create-home ray
USER ray
WORKDIR /home/ray
