{{- range $name, $folder := include "hf.folders" . | fromJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hf.name" $ }}-{{ include "hf.folder" $name }}
  labels: {{- include "hf.labels" (list $ "project") | nindent 4 }}
{{- range $field, $files := omit $folder "items" }}
{{ $field }}:
  {{- range $key, $content := $files }}
  {{ quote $key }}: {{ toJson $content }}
  {{- end }}
{{- end }}
{{- end }}
