{{- /* A hook, so that keys and accounts exist before the pods that need them, and a bad team stops an upgrade. */ -}}
{{- define "hf.keysMetadata" -}}
name: {{ include "hf.name" . }}-keys
labels: {{- include "hf.labels" (list . "job.keys") | nindent 2 }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade,pre-rollback
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
{{- $release := include "hf.name" . }}
{{- $team := include "hf.team" . | fromJson }}
{{- $holders := dict }}
{{- $secrets := list (printf "%s-servers" $release) }}
{{- $owned := $secrets }}
{{- $names := keys .Values.services .Values.agents ($team.agents | default dict) ($team.senders | default dict) .Values.keys.existingSecrets .Values.keys.generations }}
{{- range $name := append $names "provisioner" | uniq | sortAlpha }}
{{- $secret := include "hf.secret" (list $ $name) }}
{{- $existing := hasKey $.Values.keys.existingSecrets $name }}
{{- $_ := set $holders $name (dict "secret" $secret "existing" $existing "generation" (get $.Values.keys.generations $name | default 1 | int)) }}
{{- $secrets = append $secrets $secret }}
{{- if not $existing }}{{ $owned = append $owned $secret }}{{ end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "hf.keysMetadata" . | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "hf.keysMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: {{ toJson $secrets }}}
  - {apiGroups: [""], resources: [secrets], verbs: [update], resourceNames: {{ toJson $owned }}}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, update], resourceNames: [{{ $release }}-trust]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "hf.keysMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $release }}-keys}
subjects:
  - {kind: ServiceAccount, name: {{ $release }}-keys, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "hf.keysMetadata" . | nindent 2 }}
data:
  agents.yaml: {{ get .Values.project.files "agents.yaml" | toJson }}
  {{- $order := dict "version" 1 "holders" $holders "labels" (dict "hyperframes/keys-of" .Release.Name) }}
  {{- $order = merge $order (dict "trust" (printf "%s-trust" $release) "servers" (printf "%s-servers" $release)) }}
  {{- $order = merge $order (dict "revoked" .Values.keys.revoked "settle_seconds" (int .Values.keys.settleSeconds)) }}
  order.json: {{ toJson $order | toJson }}
{{- if .Values.networkPolicy.enabled }}
---
# For a namespace that denies by default. Where the API server is differs from cluster to cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "hf.keysMetadata" . | replace (printf "name: %s-keys" $release) (printf "name: %s.keys" $release) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "hf.selector" (list . "job.keys") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: [{}]
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "hf.keysMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 1
  template:
    metadata:
      labels: {{- include "hf.labels" (list . "job.keys") | nindent 8 }}
    spec:
      {{- include "hf.pod" (list . (set (deepCopy .Values.defaults) "serviceAccountName" (printf "%s-keys" $release))) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: keys
          image: {{ include "hf.image" . | quote }}
          command: [hyperframes, deploy, secrets, /project/order.json, --account, /run/hyperframes/account]
          {{- include "hf.container" . | nindent 10 }}
          {{- include "hf.jobResources" . | nindent 10 }}
          env:
            - {name: HYPERFRAMES_PROJECT, value: /project}
          volumeMounts:
            - {name: project, mountPath: /project, readOnly: true}
            - {name: account, mountPath: /run/hyperframes/account, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: project
          configMap: {name: {{ $release }}-keys}
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3600}
              - configMap: {name: kube-root-ca.crt}
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
