# From the project's root: docker build -f docker/server.Dockerfile -t graphfold-server:0.2.0 .
ARG BASE=docker.io/library/debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY apt-packages.txt ./
RUN apt-get update && xargs -a apt-packages.txt apt-get install -y --no-install-recommends
COPY . .
RUN cmake -S . -B build -G Ninja -DGRAPHFOLD_TESTS=OFF \
 && cmake --build build --parallel "$(nproc)" --target graphfold graphfold-server \
 && strip build/bin/graphfold build/bin/graphfold-server

FROM ${BASE}
RUN apt-get update \
 && apt-get install -y --no-install-recommends libc-ares2 libhwy1 libisal2 \
      libprometheus-cpp-pull1.0 libre2-9 libsnappy1v5 libspdlog1.10 libssl3 libzip4 \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/build/bin/graphfold /src/build/bin/graphfold-server /usr/local/bin/
USER 65532:65532
# On this address the server needs TLS, or --allow-plaintext.
ENV GRAPHFOLD_SERVER_LISTEN=0.0.0.0:8710 GRAPHFOLD_SERVER_METRICS_LISTEN=0.0.0.0:8711
EXPOSE 8710 8711
ENTRYPOINT ["graphfold-server"]
