global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One target for each address of the name: a Compose service, or the headless Service
  # if Prometheus runs in its namespace. The alerts and the dashboard select this job.
  - job_name: graphfold
    dns_sd_configs:
      - names: [graphfold]
        type: A
        port: 8711

  # The MLflow hook, by the name of its Compose service. Without one, this job has no target.
  - job_name: graphfold-hook
    dns_sd_configs:
      - names: [hook]
        type: A
        port: 8712
