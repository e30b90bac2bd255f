{{- $it := list . "migrate" -}}
# A hook runs before the release's own objects exist, so this uses none of them. If it fails, nothing is upgraded.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "hutch.name" . }}-migrate
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hutch.labels" $it | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "hutch.labels" $it | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "hutch.pod" . | nindent 6 }}
      {{- include "hutch.restrictedPod" . | nindent 6 }}
      containers:
        - name: migrate
          {{- include "hutch.image" (list . "replica") | nindent 10 }}
          args: [admin, migrate]
          env:
            - {name: HUTCH_DATABASE_URL_FILE, value: /etc/hutch/database/url}
            - {name: HUTCH_DATABASE_OWNER_URL_FILE, value: /etc/hutch/database-owner/url}
            # For a URL that doesn't say.
            - {name: PGSSLMODE, value: verify-full}
          {{- include "hutch.restrictedContainer" . | nindent 10 }}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: database, mountPath: /etc/hutch/database, readOnly: true}
            - {name: database-owner, mountPath: /etc/hutch/database-owner, readOnly: true}
      volumes:
        - name: database
          secret: {secretName: {{ quote .Values.secrets.database }}, defaultMode: 0440}
        - name: database-owner
          secret: {secretName: {{ quote .Values.secrets.databaseOwner }}, defaultMode: 0440}
