apiVersion: 1
providers:
  - name: graphfold
    type: file
    options:
      path: /etc/grafana/dashboards
