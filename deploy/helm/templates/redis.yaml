{{- if not .Values.redis.external.url }}
{{- $release := include "hf.name" . }}
{{- $labelled := list . "redis" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $release }}-redis
  labels: {{- include "hf.labels" $labelled | nindent 4 }}
spec:
  selector: {{- include "hf.selector" $labelled | nindent 4 }}
  ports:
    - {name: redis, port: 6379, appProtocol: tcp}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $release }}-redis
  labels: {{- include "hf.labels" $labelled | nindent 4 }}
spec:
  serviceName: {{ $release }}-redis
  replicas: 1
  selector:
    matchLabels: {{- include "hf.selector" $labelled | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hf.labels" $labelled | nindent 8 }}
    spec:
      {{- include "hf.pod" (list . .Values.redis) | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          command:
            [redis-server, /etc/redis/redis.conf, --dir, /data, --bind, 0.0.0.0, --protected-mode, "no", --maxmemory, {{ quote .Values.redis.maxMemory }}]
          {{- include "hf.container" . | nindent 10 }}
          ports:
            - {name: redis, containerPort: 6379}
          # With no login, a refusal is the sign that it answers.
          startupProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            exec: {command: [sh, -c, redis-cli ping | grep -q NOAUTH]}
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 30
            timeoutSeconds: 5
          resources: {{ toJson .Values.redis.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/redis, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          secret:
            secretName: {{ $release }}-servers
            items: [{key: redis.conf, path: redis.conf}]
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec: {{- include "hf.claim" .Values.redis.storage | nindent 8 }}
{{- end }}
