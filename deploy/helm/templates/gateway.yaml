{{- $release := include "hf.name" . }}
{{- $labelled := list . "gateway" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $release }}-gateway
  labels: {{- include "hf.labels" $labelled | nindent 4 }}
  {{- with .Values.gateway.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector: {{- include "hf.selector" $labelled | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http, appProtocol: http}
    - {name: grpc, port: 9090, targetPort: grpc, appProtocol: kubernetes.io/h2c}
{{- with .Values.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $release }}
  labels: {{- include "hf.labels" $labelled | nindent 4 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ required "an Ingress needs ingress.host" .host | quote }}]
      {{- with .tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $release }}-gateway, port: {name: http}}
{{- end }}
{{- end }}
