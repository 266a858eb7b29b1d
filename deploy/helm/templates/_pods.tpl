{{/* What every pod has. Takes (list $ SETTINGS). */}}
{{- define "hf.pod" -}}
{{- $root := first . -}}
{{- $own := last . -}}
serviceAccountName: {{ $own.serviceAccountName | default (include "hf.name" $root) | quote }}
automountServiceAccountToken: false
# A link to a Service named hyperframes-* would set HYPERFRAMES_* variables.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $field, $value := pick $own "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "hf.container" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{- define "hf.jobResources" -}}
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}
{{- end -}}

{{/* Takes (list $ NAME). */}}
{{- define "hf.spread" -}}
topologySpreadConstraints:
{{- range $key := list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ $key }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "hf.selector" $ | nindent 8 }}
{{- end }}
{{- end -}}

{{/* An identity's way onto the bus. These three take (list $ NAME). */}}
{{- define "hf.busEnv" -}}
- {name: HYPERFRAMES_PROJECT, value: /project}
- {name: HYPERFRAMES_SECRETS, value: /run/hyperframes/secrets}
- {name: HYPERFRAMES_NATS_URL, value: {{ include "hf.natsUrl" (first .) | quote }}}
{{- with (first .).Values.nats.external }}
{{- if .credentialsSecret }}
- {name: HYPERFRAMES_NATS_CREDS, value: /run/hyperframes/nats-login/nats.creds}
{{- end }}
{{- if .tlsSecret }}
- {name: HYPERFRAMES_NATS_CA_FILE, value: /run/hyperframes/nats-tls/ca.crt}
{{- end }}
{{- if .clientCertificate }}
- {name: HYPERFRAMES_NATS_CERT_FILE, value: /run/hyperframes/nats-tls/tls.crt}
- {name: HYPERFRAMES_NATS_KEY_FILE, value: /run/hyperframes/nats-tls/tls.key}
{{- end }}
{{- end }}
{{- end -}}

{{- define "hf.busMounts" -}}
- {name: project, mountPath: /project, readOnly: true}
- {name: secrets, mountPath: /run/hyperframes/secrets, readOnly: true}
{{- with (first .).Values.nats.external }}
{{- if .credentialsSecret }}
- {name: nats-login, mountPath: /run/hyperframes/nats-login, readOnly: true}
{{- end }}
{{- if .tlsSecret }}
- {name: nats-tls, mountPath: /run/hyperframes/nats-tls, readOnly: true}
{{- end }}
{{- end }}
{{- end -}}

{{- define "hf.busVolumes" -}}
- name: project
  configMap: {name: {{ include "hf.name" (first .) }}-project}
- name: secrets
  secret: {secretName: {{ include "hf.secret" . | quote }}, defaultMode: 288}
{{- with (first .).Values.nats.external }}
{{- if .credentialsSecret }}
- name: nats-login
  secret:
    secretName: {{ .credentialsSecret | quote }}
    defaultMode: 288
    items: [{key: {{ last $ }}.creds, path: nats.creds}]
{{- end }}
{{- if .tlsSecret }}
- name: nats-tls
  secret:
    secretName: {{ .tlsSecret | quote }}
    defaultMode: 288
    {{- if not .clientCertificate }}
    items: [{key: ca.crt, path: ca.crt}]
    {{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The settings that follow from the values, as {NAME: text or valueFrom}. Takes (list $ NAME). */}}
{{- define "hf.settings" -}}
{{- $root := first . -}}
{{- $name := last . -}}
HYPERFRAMES_TRUST_FILE: /run/hyperframes/trust/trust.json
HYPERFRAMES_HOST: 0.0.0.0
HYPERFRAMES_OPS_PORT: "9464"
HYPERFRAMES_SCRATCH: /tmp
{{- if has $name (list "engine" "memory") }}
HYPERFRAMES_REDIS_URL: {{ include "hf.redisUrl" $root | quote }}
{{- with $root.Values.redis.external.passwordSecret }}
HYPERFRAMES_REDIS_PASSWORD: {secretKeyRef: {name: {{ quote . }}, key: {{ $name }}}}
HYPERFRAMES_SENTINEL_PASSWORD: {secretKeyRef: {name: {{ quote . }}, key: sentinel, optional: true}}
{{- end }}
{{- end }}
{{- if has $name (list "router" "engine") }}
OTEL_EXPORTER_OTLP_ENDPOINT: {{ quote $root.Values.tracing.endpoint }}
{{- end }}
{{- if eq $name "auditor" }}
HYPERFRAMES_DATA: /var/lib/hyperframes
HYPERFRAMES_RETENTION: {{ quote $root.Values.ledger.retention }}
{{- end }}
{{- if eq $name "gateway" }}
{{- with $root.Values.gateway }}
HYPERFRAMES_PORT: "8080"
HYPERFRAMES_GRPC_PORT: "9090"
HYPERFRAMES_PUBLISHING: {{ ternary "on" "off" .publishing | quote }}
HYPERFRAMES_GRAFANA_URL: {{ quote .grafanaUrl }}
HYPERFRAMES_OIDC_ISSUER: {{ quote .oidc.issuer }}
HYPERFRAMES_OIDC_AUDIENCE: {{ quote .oidc.audience }}
HYPERFRAMES_OIDC_CLIENT_ID: {{ quote .oidc.clientId }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A map of settings as a container's `env`. References come first, so that text can use them. */}}
{{- define "hf.env" -}}
{{- range $name, $value := . }}
{{- if kindIs "map" $value }}
- {{ dict "name" $name "valueFrom" $value | toJson }}
{{- end }}
{{- end }}
{{- range $name, $value := . }}
{{- if not (kindIs "map" $value) }}
- {{ dict "name" $name "value" (ternary $value (toJson $value) (kindIs "string" $value)) | toJson }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes the `storage` values. */}}
{{- define "hf.claim" -}}
accessModes: [ReadWriteOnce]
resources:
  requests: {storage: {{ quote .size }}}
{{- with .storageClass }}
storageClassName: {{ quote . }}
{{- end }}
{{- end -}}
