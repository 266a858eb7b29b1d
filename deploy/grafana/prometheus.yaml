# Prometheus for docker-compose.yml, where every process has the DNS alias `hyperframes`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: hyperframes
    dns_sd_configs:
      - {names: [hyperframes], type: A, port: 9464, refresh_interval: 15s}
