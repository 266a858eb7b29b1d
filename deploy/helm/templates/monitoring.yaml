{{- define "hf.monitoringMetadata" -}}
name: {{ include "hf.name" . }}-monitoring
labels:
  {{- merge (deepCopy .Values.monitoring.labels) (include "hf.labels" (list . "monitoring") | fromYaml) | toYaml | nindent 2 }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "hf.name" . }}-metrics
  labels: {{- include "hf.labels" (list . "metrics") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/instance: {{ quote .Release.Name }}
    hyperframes/metrics: "true"
  ports:
    - {name: ops, port: 9464, targetPort: ops}
{{- if .Values.monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "hf.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "hf.selector" (list . "metrics") | nindent 6 }}
  endpoints:
    - {port: ops, path: /metrics, interval: {{ quote .Values.monitoring.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "hf.monitoringMetadata" . | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "hf.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data: {{- (.Files.Glob "files/dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
