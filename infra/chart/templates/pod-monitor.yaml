{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "hutch.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "hutch.labels" (list . "replica") | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ quote .Release.Namespace }}{{ if .Values.nodes.enabled }}, {{ include "hutch.nodeNamespace" . | quote }}{{ end }}]
  selector:
    matchLabels: {app.kubernetes.io/name: hutch, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
