apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "hutch.name" . }}-replica
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hutch.labels" (list . "replica") | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.replicas.maxUnavailable }}
  # Or an outage of the database, in which none is ready, would hold up every drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "hutch.selector" (list . "replica") | nindent 6 }}
{{- if .Values.nodes.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "hutch.name" . }}-node
  namespace: {{ include "hutch.nodeNamespace" . | quote }}
  labels: {{- include "hutch.labels" (list . "node") | nindent 4 }}
spec:
  # A DaemonSet has no scale, without which maxUnavailable and percentages refuse every eviction.
  minAvailable: {{ .Values.nodes.minAvailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "hutch.selector" (list . "node") | nindent 6 }}
{{- end }}
