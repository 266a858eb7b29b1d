apiVersion: 1

providers:
  - name: HyperFrames
    type: file
    folder: HyperFrames
    options:
      path: /etc/grafana/dashboards
