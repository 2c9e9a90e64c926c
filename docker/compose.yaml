# docker compose -f docker/compose.yaml up --build
# For one machine: nothing here has TLS or a password, so each port is published on loopback.
name: graphfold

services:
  graphfold:
    build: {context: .., dockerfile: docker/server.Dockerfile}
    image: graphfold-server:0.2.0
    command: [--allow-plaintext]
    ports: ["127.0.0.1:8710:8710"]
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 30s

  prometheus:
    image: docker.io/prom/prometheus:v2.53.0
    volumes: ["../deploy/prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: docker.io/grafana/grafana:11.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/graphfold.json
    volumes:
      - ../deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/graphfold.yml:ro
      - ../deploy/grafana/dashboard_provider.yml:/etc/grafana/provisioning/dashboards/graphfold.yml:ro
      - ../deploy/grafana/dashboard.json:/etc/grafana/dashboards/graphfold.json:ro
    ports: ["127.0.0.1:3000:3000"]

  # With --profile mlflow, and MLFLOW_TRACKING_URI set.
  hook:
    profiles: [mlflow]
    build: {context: .., dockerfile: docker/hook.Dockerfile}
    image: graphfold-mlflow-hook:0.2.0
    command: [--server, "graphfold:8710"]
    environment: [MLFLOW_TRACKING_URI, GRAPHFOLD_WEBHOOK_SECRET]
    ports: ["127.0.0.1:8712:8712"]
    cap_drop: [ALL]
