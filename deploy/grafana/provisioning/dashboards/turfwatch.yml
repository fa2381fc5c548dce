apiVersion: 1
providers:
  - name: turfwatch
    folder: turfwatch
    type: file
    options:
      path: /etc/grafana/dashboards
