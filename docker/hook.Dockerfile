# From the project's root: docker build -f docker/hook.Dockerfile -t graphfold-mlflow-hook:0.2.0 .
ARG BASE=docker.io/library/debian:12-slim

FROM ${BASE} AS build
# The hook verifies results, so give it the TensorFlow that your models are served with.
ARG TENSORFLOW="tensorflow-cpu==2.19.1 tf-keras==2.19.0"
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3-venv
COPY client/python /src
RUN python3 -m venv /opt/hook && /opt/hook/bin/pip install --no-cache-dir "/src[mlflow]" ${TENSORFLOW}

FROM ${BASE}
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates python3 \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 65532 --create-home hook
COPY --from=build /opt/hook /opt/hook
USER 65532
WORKDIR /home/hook
EXPOSE 8712
ENTRYPOINT ["/opt/hook/bin/graphfold-mlflow-hook", "--listen", "0.0.0.0:8712"]
