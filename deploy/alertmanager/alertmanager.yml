# Alerts show at http://localhost:9093 as it stands. To be told of them, give each receiver a way to reach you:
#
#   - name: analysts
#     webhook_configs:
#       - url: https://example.org/hook
route:
  receiver: operators
  group_by: [alertname]
  group_wait: 10s
  group_interval: 1m
  routes:
    - receiver: analysts
      matchers: [severity = lead]

receivers:
  - name: operators
  - name: analysts
