{{- /* Not a hook: `helm install --wait` runs those only once the routers are ready, and the routers wait for this. */ -}}
{{- define "hf.streamsJob" -}}
{{- $identity := list . "provisioner" -}}
{{- $copies := ternary (min 3 .Values.nats.replicas) .Values.nats.external.streamReplicas (empty .Values.nats.external.url) -}}
backoffLimit: 100
template:
  metadata:
    labels: {{- include "hf.labels" $identity | nindent 6 }}
  spec:
    {{- include "hf.pod" (list . (omit .Values.defaults "serviceAccountName")) | nindent 4 }}
    restartPolicy: OnFailure
    containers:
      - name: streams
        image: {{ include "hf.image" . | quote }}
        command:
          - hyperframes
          - deploy
          - streams
          - --partitions={{ int .Values.ledger.partitions }}
          - --replicas={{ int $copies }}
          - --max-bytes={{ int64 .Values.ledger.streamMaxBytes }}
        {{- include "hf.container" . | nindent 8 }}
        {{- include "hf.jobResources" . | nindent 8 }}
        env: {{- include "hf.busEnv" $identity | nindent 10 }}
        volumeMounts: {{- include "hf.busMounts" $identity | nindent 10 }}
    volumes: {{- include "hf.busVolumes" $identity | nindent 6 }}
{{- end -}}
{{- $spec := include "hf.streamsJob" . }}
{{- $agents := keys .Values.agents ((include "hf.team" . | fromJson).agents | default dict) | uniq | sortAlpha }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so its name follows what it has to do.
  name: {{ include "hf.name" . }}-streams-{{ printf "%s %s" $spec $agents | sha256sum | trunc 10 }}
  labels: {{- include "hf.labels" (list . "provisioner") | nindent 4 }}
spec: {{- $spec | nindent 2 }}
