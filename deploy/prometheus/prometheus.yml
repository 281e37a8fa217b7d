global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

# A service's name resolves to every one of its containers, so scaling needs no change here.
scrape_configs:
  - job_name: stipend-api
    authorization: { credentials_file: /run/secrets/metrics_key }
    dns_sd_configs:
      - { names: [api], type: A, port: 3000, refresh_interval: 10s }
  - job_name: stipend-worker
    authorization: { credentials_file: /run/secrets/metrics_key }
    dns_sd_configs:
      - { names: [worker], type: A, port: 9464, refresh_interval: 10s }
