{{- define "hf.natsConfig" -}}
server_name: $POD_NAME
listen: "0.0.0.0:4222"
http: "0.0.0.0:8222"
lame_duck_grace_period: "5s"
lame_duck_duration: "30s"
{{- /* Left alone, the limit is a share of what is free at each start, so a restart could find a half-full disk full. */}}
jetstream: {store_dir: "/data", sync_interval: always, max_file_store: {{ include "hf.bytes" .Values.nats.storage.size | mulf 0.9 | int64 }}}
{{- if gt (int .Values.nats.replicas) 1 }}
cluster: {
  name: hyperframes
  listen: "0.0.0.0:6222"
  advertise: $ROUTE_ADDRESS
  no_advertise: true
  authorization: {user: route, password: $QUOTED_ROUTE_PASSWORD}
  routes: [{{ range until (int .Values.nats.replicas) }}{{ if . }}, {{ end }}$ROUTE_{{ . }}{{ end }}]
}
{{- end }}
include accounts.conf
{{ end -}}
{{- if not .Values.nats.external.url }}
{{- $release := include "hf.name" . }}
{{- $labelled := list . "nats" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $release }}-nats
  labels: {{- include "hf.labels" $labelled | nindent 4 }}
data:
  nats.conf: | {{- include "hf.natsConfig" . | nindent 4 }}
  nats.sh: | {{- .Files.Get "scripts/nats.sh" | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $release }}-nats
  labels: {{- include "hf.labels" $labelled | nindent 4 }}
spec:
  clusterIP: None
  # The servers must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: {{- include "hf.selector" $labelled | nindent 4 }}
  ports:
    - {name: client, port: 4222, appProtocol: tcp}
    - {name: cluster, port: 6222, appProtocol: tcp}
    - {name: monitor, port: 8222}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $release }}-nats
  labels: {{- include "hf.labels" $labelled | nindent 4 }}
spec:
  serviceName: {{ $release }}-nats
  replicas: {{ int .Values.nats.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "hf.selector" $labelled | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hf.labels" $labelled | nindent 8 }}
      annotations:
        hyperframes/config: {{ include "hf.natsConfig" . | sha256sum | quote }}
    spec:
      {{- include "hf.pod" (list . .Values.nats) | nindent 6 }}
      {{- include "hf.spread" $labelled | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: nats
          image: {{ quote .Values.nats.image }}
          command: [sh, /etc/nats/nats.sh, /etc/nats/accounts.conf, --config, /etc/nats/nats.conf]
          {{- include "hf.container" . | nindent 10 }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            # NATS reads a variable as configuration, in which text that starts with a digit needs quotes.
            - name: ROUTE_PASSWORD
              valueFrom: {secretKeyRef: {name: {{ $release }}-servers, key: route.password}}
            - {name: QUOTED_ROUTE_PASSWORD, value: '"$(ROUTE_PASSWORD)"'}
            - {name: ROUTE_ADDRESS, value: '"$(POD_NAME).{{ $release }}-nats:6222"'}
            {{- range until (int .Values.nats.replicas) }}
            - {name: ROUTE_{{ . }}, value: '"nats://route:$(ROUTE_PASSWORD)@{{ $release }}-nats-{{ . }}.{{ $release }}-nats:6222"'}
            {{- end }}
          ports:
            - {name: client, containerPort: 4222}
            - {name: cluster, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          # It hands over its streams and lets its clients go one by one.
          lifecycle:
            preStop:
              exec: {command: [sh, -c, kill -USR2 1]}
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 720
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            periodSeconds: 30
            timeoutSeconds: 5
          resources: {{ toJson .Values.nats.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          projected:
            sources:
              - configMap: {name: {{ $release }}-nats}
              - secret:
                  name: {{ $release }}-servers
                  items: [{key: accounts.conf, path: accounts.conf}]
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec: {{- include "hf.claim" .Values.nats.storage | nindent 8 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $release }}-nats
  labels: {{- include "hf.labels" $labelled | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "hf.selector" $labelled | nindent 6 }}
{{- end }}
