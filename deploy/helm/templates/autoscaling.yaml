{{- $release := include "hf.name" . }}
{{- $partitions := int .Values.ledger.partitions }}
{{- range $name, $own := include "hf.workloads" . | fromJson }}
{{- if include "hf.autoscaled" $own }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $release }}-{{ $own.slug }}
  labels: {{- include "hf.labels" (list $ $own.slug) | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ $release }}-{{ $own.slug }}}
  advanced:
    horizontalPodAutoscalerConfig: {name: {{ $release }}-{{ $own.slug }}}
  # Never none: the engine takes an agent with no heartbeat to be down.
  minReplicaCount: {{ max 1 $own.replicas }}
  maxReplicaCount: {{ ternary (min $partitions $own.autoscaling.maxReplicas) (int $own.autoscaling.maxReplicas) (eq $name "engine") | max 1 $own.replicas }}
  # The busiest partition decides, so each has its share of the backlog.
  triggers:
    {{- range until $partitions }}
    - type: nats-jetstream
      metadata:
        natsServerMonitoringEndpoint: {{ $.Values.nats.external.monitoringEndpoint | default (printf "%s-nats.%s.svc:8222" $release $.Release.Namespace) | quote }}
        account: core
        stream: HF_LEDGER_{{ . }}
        consumer: {{ quote $name }}
        lagThreshold: {{ div $own.autoscaling.backlog $partitions | max 1 | quote }}
    {{- end }}
{{- end }}
{{- end }}
