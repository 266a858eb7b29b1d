{{- /* What the schema cannot say. This renders nothing. */ -}}
{{- $team := include "hf.team" . | fromJson }}
{{- with $team.Error }}
{{- fail (printf "the project's agents.yaml is not understood (%s); run `hyperframes check`" .) }}
{{- end }}
{{- range $name, $own := include "hf.workloads" . | fromJson }}
{{- $contract := get ($team.agents | default dict) $name | default dict }}
{{- $foreign := or ($contract.mcp).command (not (hasPrefix "hyperframes." ($contract.run | default "hyperframes."))) }}
{{- if and $foreign (not $own.image) }}
{{- fail (printf "%[1]s runs your own code, which the HyperFrames image lacks; set agents.%[1]s.image, or give `hyperframes deploy values` an --image" $name) }}
{{- end }}
{{- if and $own.autoscaling.enabled $.Values.nats.external.url (not $.Values.nats.external.monitoringEndpoint) }}
{{- fail "autoscaling reads the backlog from NATS; set nats.external.monitoringEndpoint" }}
{{- end }}
{{- end }}
{{- range $server := list "nats" "redis" }}
{{- $external := (get $.Values $server).external }}
{{- if and $external.url $.Values.networkPolicy.enabled (not $external.egress) }}
{{- fail (printf "the network policies would keep every pod from %[1]s.external.url; say where it is in %[1]s.external.egress" $server) }}
{{- end }}
{{- if and (not $external.url) (or $external.tlsSecret $external.credentialsSecret $external.passwordSecret) }}
{{- fail (printf "the Secrets under %[1]s.external are for a server of your own; set %[1]s.external.url too" $server) }}
{{- end }}
{{- end }}
{{- if and .Values.auditor.persistence.enabled (gt (int (include "hf.workloads" . | fromJson).auditor.replicas) 1) }}
{{- fail "the auditor's volume serves one replica; set services.auditor.replicas to 1, or turn auditor.persistence off" }}
{{- end }}
