{{- /* Takes (list $ NAME INGRESS EGRESS). A pod that a policy selects may do only what it lists. */ -}}
{{- define "hf.policy" -}}
{{- $root := first . -}}
{{- $labelled := list $root (index . 1) -}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "hf.name" $root }}-{{ index . 1 }}
  labels: {{- include "hf.labels" $labelled | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "hf.selector" $labelled | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress: {{- index . 2 | toYaml | nindent 4 }}
  egress: {{- index . 3 | toYaml | nindent 4 }}
{{- end -}}

{{- /* A rule about this release's own pods. Takes (list $ "to"|"from" NAME PORT). */ -}}
{{- define "hf.rule" -}}
{{ index . 1 }}:
  - podSelector:
      matchLabels: {{- include "hf.selector" (list (first .) (index . 2)) | nindent 8 }}
ports: [{port: {{ last . }}}]
{{- end -}}

{{- define "hf.internet" -}}
to:
  - ipBlock:
      cidr: 0.0.0.0/0
      except: [10.0.0.0/8, 100.64.0.0/10, 127.0.0.0/8, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
  - ipBlock: {cidr: "2000::/3"}
ports: [{{ range . }}{port: {{ int . }}}, {{ end }}]
{{- end -}}

{{- if .Values.networkPolicy.enabled }}
{{- $dns := dict "to" .Values.networkPolicy.dns "ports" (list (dict "port" 53 "protocol" "UDP") (dict "port" 53 "protocol" "TCP")) }}
{{- $toNats := .Values.nats.external.egress }}
{{- if not .Values.nats.external.url }}{{ $toNats = list (include "hf.rule" (list . "to" "nats" 4222) | fromYaml) }}{{ end }}
{{- $toRedis := .Values.redis.external.egress }}
{{- if not .Values.redis.external.url }}{{ $toRedis = list (include "hf.rule" (list . "to" "redis" 6379) | fromYaml) }}{{ end }}

{{- range $name, $own := include "hf.workloads" . | fromJson }}
{{- $in := list (dict "from" $.Values.networkPolicy.monitoring "ports" (list (dict "port" 9464))) }}
{{- $out := concat (list $dns) $toNats $own.egress }}
{{- $internet := $own.internet }}
{{- if has $name (list "engine" "memory") }}{{ $out = concat $out $toRedis }}{{ end }}
{{- if and $.Values.tracing.endpoint (has $name (list "router" "engine")) }}{{ $out = concat $out $.Values.tracing.egress }}{{ end }}
{{- if eq $name "gateway" }}
{{- $door := dict "ports" (list (dict "port" 8080) (dict "port" 9090)) }}
{{- with $.Values.gateway.allowFrom }}{{ $_ := set $door "from" . }}{{ end }}
{{- $in = concat $in (list $door (include "hf.rule" (list $ "from" "job.test" 8080) | fromYaml)) }}
{{- if $.Values.gateway.oidc.issuer }}{{ $internet = append $internet 443 }}{{ end }}
{{- end }}
{{- with $internet }}{{ $out = append $out (include "hf.internet" . | fromYaml) }}{{ end }}
{{ include "hf.policy" (list $ $own.slug $in $out) }}
{{- end }}
{{ include "hf.policy" (list . "provisioner" list (prepend $toNats $dns)) }}
{{ include "hf.policy" (list . "job.test" list (list $dns (include "hf.rule" (list . "to" "gateway" 8080) | fromYaml))) }}

{{- if not .Values.nats.external.url }}
{{- $members := dict "podSelector" (dict "matchLabels" (dict "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/part-of" "hyperframes")) }}
{{- $clients := dict "from" (prepend .Values.nats.allowFrom $members) "ports" (list (dict "port" 4222)) }}
{{- $watchers := dict "from" .Values.networkPolicy.monitoring "ports" (list (dict "port" 8222)) }}
{{- $in := list $clients $watchers (include "hf.rule" (list . "from" "nats" 6222) | fromYaml) }}
{{ include "hf.policy" (list . "nats" $in (list $dns (include "hf.rule" (list . "to" "nats" 6222) | fromYaml))) }}
{{- end }}

{{- if not .Values.redis.external.url }}
{{- $in := list }}
{{- range list "engine" "memory" }}{{ $in = append $in (include "hf.rule" (list $ "from" . 6379) | fromYaml) }}{{ end }}
{{ include "hf.policy" (list . "redis" $in list) }}
{{- end }}
{{- end }}
