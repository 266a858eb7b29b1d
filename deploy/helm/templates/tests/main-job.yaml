apiVersion: v1
kind: Pod
metadata:
  name: {{ include "hf.name" . }}-test
  labels: {{- include "hf.labels" (list . "job.test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "hf.pod" (list . (omit .Values.defaults "serviceAccountName")) | nindent 2 }}
  restartPolicy: Never
  activeDeadlineSeconds: 280
  containers:
    - name: test
      image: {{ include "hf.image" . | quote }}
      command: [hyperframes, deploy, test]
      {{- include "hf.container" . | nindent 6 }}
      {{- include "hf.jobResources" . | nindent 6 }}
      env:
        - {name: HYPERFRAMES_URL, value: "http://{{ include "hf.name" . }}-gateway:8080"}
        - {name: HYPERFRAMES_SECRETS, value: /run/hyperframes/secrets}
      volumeMounts:
        - {name: secrets, mountPath: /run/hyperframes/secrets, readOnly: true}
        - {name: scratch, mountPath: /tmp}
  volumes:
    - name: secrets
      secret:
        secretName: {{ include "hf.secret" (list . "gateway") | quote }}
        defaultMode: 288
        items: [{key: token.secret, path: token.secret}]
    - name: scratch
      emptyDir: {medium: Memory, sizeLimit: 64Mi}
