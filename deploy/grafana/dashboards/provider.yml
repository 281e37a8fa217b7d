apiVersion: 1
providers:
  - name: Stipend
    type: file
    options: { path: /etc/grafana/provisioning/dashboards }
