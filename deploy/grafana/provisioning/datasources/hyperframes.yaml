apiVersion: 1

datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 15s
      exemplarTraceIdDestinations:
        - name: frame_id
          # Grafana reads $$ as a plain $.
          url: /d/hyperframes-chain?var-id=$${__value.raw}
          urlDisplayLabel: Frame chain

  - name: Tempo
    uid: tempo
    type: tempo
    access: proxy
    url: http://tempo:3200
