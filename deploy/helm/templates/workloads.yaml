apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "hf.name" . }}
  labels: {{- include "hf.labels" (list . "hyperframes") | nindent 4 }}
automountServiceAccountToken: false
{{- $release := include "hf.name" . }}
{{- $folders := include "hf.folders" . | fromJson }}
{{- range $name, $own := include "hf.workloads" . | fromJson }}
{{- $identity := list $ $name }}
{{- $labelled := list $ $own.slug }}
{{- $mounted := list "rules" "workflows" }}
{{- range $own.folders }}{{ if hasKey $folders . }}{{ $mounted = append $mounted . | uniq }}{{ end }}{{ end }}
{{- $redisTls := and (has $name (list "engine" "memory")) $.Values.redis.external.tlsSecret }}
{{- $claims := and (eq $name "auditor") $.Values.auditor.persistence.enabled }}
{{- $env := dict }}
{{- range $setting, $value := include "hf.settings" $identity | fromYaml }}{{ if $value }}{{ $_ := set $env $setting $value }}{{ end }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $release }}-{{ $own.slug }}
  labels: {{- include "hf.labels" $labelled | nindent 4 }}
spec:
  {{- if not (include "hf.autoscaled" $own) }}
  replicas: {{ int $own.replicas }}
  {{- end }}
  {{- if $claims }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 1, maxSurge: 0}}
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- end }}
  selector:
    matchLabels: {{- include "hf.selector" $labelled | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "hf.labels" $labelled | nindent 8 }}
        app.kubernetes.io/component: {{ $own.component }}
        hyperframes/metrics: "true"
        {{- with $own.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with $own.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "hf.pod" (list $ $own) | nindent 6 }}
      {{- include "hf.spread" $labelled | nindent 6 }}
      # A process drains for up to 22 s.
      terminationGracePeriodSeconds: 35
      containers:
        - name: {{ $own.slug }}
          image: {{ $own.image | default (include "hf.image" $) | quote }}
          command: {{ $own.command | default (list "hyperframes" "serve" $name) | toJson }}
          workingDir: /project
          {{- include "hf.container" $ | nindent 10 }}
          env:
            {{- include "hf.busEnv" $identity | nindent 12 }}
            {{- include "hf.env" (mergeOverwrite $env $own.env) | indent 12 }}
          {{- with $own.envFrom }}
          envFrom: {{ toJson . }}
          {{- end }}
          ports:
            - {name: ops, containerPort: 9464}
            {{- if eq $name "gateway" }}
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 9090}
          # It keeps answering until it has been taken out of its Service.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
            {{- end }}
          {{- if not $own.command }}
          # The auditor starts by reading the whole ledger.
          startupProbe:
            httpGet: {path: /startupz, port: ops}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ ternary 43200 300 (eq $name "auditor") }}
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: ops}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- end }}
          resources: {{ toJson $own.resources }}
          volumeMounts:
            {{- include "hf.busMounts" $identity | nindent 12 }}
            {{- range $mounted }}
            - {name: {{ include "hf.folder" . }}, mountPath: {{ printf "/project/%s" . | quote }}, readOnly: true}
            {{- end }}
            - {name: trust, mountPath: /run/hyperframes/trust, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            {{- if $redisTls }}
            - {name: redis-tls, mountPath: /run/hyperframes/redis-tls, readOnly: true}
            {{- end }}
            {{- if eq $name "auditor" }}
            - {name: data, mountPath: /var/lib/hyperframes}
            {{- end }}
            {{- range $own.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "hf.busVolumes" $identity | nindent 8 }}
        {{- range $mounted }}
        - name: {{ include "hf.folder" . }}
          configMap:
            name: {{ $release }}-{{ include "hf.folder" . }}
            {{- if not (has . (list "rules" "workflows")) }}
            items: {{ (get $folders .).items | toJson }}
            {{- end }}
        {{- end }}
        - name: trust
          configMap: {name: {{ $release }}-trust}
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: {{ quote $own.scratchSize }}}
        {{- if $redisTls }}
        - name: redis-tls
          secret:
            secretName: {{ quote $.Values.redis.external.tlsSecret }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
        {{- if $claims }}
        - name: data
          persistentVolumeClaim: {claimName: {{ $release }}-auditor}
        {{- else if eq $name "auditor" }}
        - name: data
          emptyDir: {}
        {{- end }}
        {{- range $own.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $release }}-{{ $own.slug }}
  labels: {{- include "hf.labels" $labelled | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "hf.selector" $labelled | nindent 6 }}
{{- if $claims }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $release }}-auditor
  labels: {{- include "hf.labels" $labelled | nindent 4 }}
spec: {{- include "hf.claim" $.Values.auditor.persistence | nindent 2 }}
{{- end }}
{{- end }}
