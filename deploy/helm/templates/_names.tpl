{{- define "hf.name" -}}
{{- ternary .Release.Name (printf "%s-hyperframes" .Release.Name) (contains "hyperframes" .Release.Name) | include "hf.slug" -}}
{{- end -}}

{{/* A name as part of a DNS label. One that has to be changed gets a hash, so two never become one. */}}
{{- define "hf.slug" -}}
{{- if regexMatch "^[a-z]([a-z0-9-]{0,28}[a-z0-9])?$" . -}}
{{- . -}}
{{- else -}}
{{- printf "%s-%s" (regexReplaceAll "^[^a-z]|[^a-z0-9]" (lower .) "x" | trunc 21) (sha256sum . | trunc 8) -}}
{{- end -}}
{{- end -}}

{{- define "hf.image" -}}
{{- printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) -}}
{{- end -}}

{{/* These take (list $ NAME). */}}
{{- define "hf.selector" -}}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/name: {{ last . | quote }}
{{- end -}}

{{- define "hf.labels" -}}
{{ include "hf.selector" . }}
app.kubernetes.io/part-of: hyperframes
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{- define "hf.secret" -}}
{{- get (first .).Values.keys.existingSecrets (last .) | default (printf "%s-keys-%s" (include "hf.name" (first .)) (include "hf.slug" (last .))) -}}
{{- end -}}

{{/* The project's agents.yaml, parsed. */}}
{{- define "hf.team" -}}
{{- get .Values.project.files "agents.yaml" | fromYaml | toJson -}}
{{- end -}}

{{/* Every service and agent by name, with the defaults filled in. */}}
{{- define "hf.workloads" -}}
{{- $all := dict -}}
{{- range $component, $entries := dict "service" .Values.services "agent" .Values.agents -}}
{{- range $name, $own := $entries -}}
{{- $added := dict "name" $name "slug" (include "hf.slug" $name) "component" $component -}}
{{- $_ := set $all $name (mergeOverwrite (deepCopy $.Values.defaults) (deepCopy $own) $added) -}}
{{- end -}}
{{- end -}}
{{- toJson $all -}}
{{- end -}}

{{- define "hf.natsUrl" -}}
{{- $urls := list -}}
{{- range until (int .Values.nats.replicas) -}}
{{- $urls = append $urls (printf "nats://%[1]s-nats-%[2]d.%[1]s-nats:4222" (include "hf.name" $) .) -}}
{{- end -}}
{{- .Values.nats.external.url | default (join "," $urls) -}}
{{- end -}}

{{- define "hf.redisUrl" -}}
{{- with .Values.redis.external -}}
{{- .url | default (printf "redis://%s-redis:6379" (include "hf.name" $)) -}}
{{- if .tlsSecret }}{{ ternary "&" "?" (contains "?" .url) }}ssl_ca_certs=/run/hyperframes/redis-tls/ca.crt{{ end -}}
{{- end -}}
{{- end -}}

{{/* The project's files as {FOLDER: {data, binaryData, items}}, where the top of the project is "". */}}
{{- define "hf.folders" -}}
{{- $folders := dict -}}
{{- range list "" "rules" "workflows" }}{{ $_ := set $folders . (dict "items" list) }}{{ end -}}
{{- range $field, $files := dict "data" .Values.project.files "binaryData" .Values.project.binaryFiles -}}
{{- range $path, $content := $files -}}
{{- $name := ternary (splitList "/" $path | first) "" (contains "/" $path) -}}
{{- $inside := trimPrefix (printf "%s/" $name) $path -}}
{{- $key := ternary $inside (sha256sum $inside | trunc 16) (has $name (list "" "rules" "workflows")) -}}
{{- $folder := get $folders $name | default (dict "items" list) -}}
{{- $_ := set $folder $field (set (get $folder $field | default dict) $key $content) -}}
{{- $_ := set $folder "items" (append $folder.items (dict "key" $key "path" $inside)) -}}
{{- $_ := set $folders $name $folder -}}
{{- end -}}
{{- end -}}
{{- toJson $folders -}}
{{- end -}}

{{/* The ConfigMap and volume of a folder. Takes the folder's name. */}}
{{- define "hf.folder" -}}
project{{ if . }}-{{ include "hf.slug" . }}{{ end }}
{{- end -}}

{{/* Not empty for a workload that KEDA scales. Only those that consume frames have a backlog. */}}
{{- define "hf.autoscaled" -}}
{{- if and .autoscaling.enabled (or (eq .component "agent") (eq .name "engine")) }}yes{{ end -}}
{{- end -}}

{{/* A quantity such as 20Gi, in bytes. */}}
{{- define "hf.bytes" -}}
{{- $units := dict "K" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- mulf (regexFind "[0-9.]+" .) (get $units (regexFind "[A-Z]i?" .)) | int64 -}}
{{- end -}}
