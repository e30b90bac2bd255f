{{- if .Values.networkPolicy.enabled }}
{{- $name := include "hutch.name" . }}
{{- $policy := .Values.networkPolicy }}
# Of this release's pods alone, as the namespace may have your database too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-deny
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hutch.labels" (list . "replica") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: hutch, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-replica
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hutch.labels" (list . "replica") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "hutch.selector" (list . "replica") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8443}]
      {{- with $policy.clients }}
      from:
        {{- toYaml . | nindent 8 }}
        {{- if $.Values.nodes.enabled }}
        {{- include "hutch.peer" (list $ "node") | nindent 8 }}
        {{- end }}
      {{- end }}
    {{- include "hutch.fromMonitoring" . | nindent 4 }}
  egress:
    {{- with concat $policy.database $policy.replicaEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    {{- if .Values.nodes.enabled }}
    - to: {{- include "hutch.peer" (list . "node") | nindent 8 }}
      ports: [{port: 8443}]
    {{- end }}
    {{- include "hutch.toDNS" . | nindent 4 }}
    {{- include "hutch.toInternet" . | nindent 4 }}
---
# A hook, so that it is there before the Job and has this upgrade's database.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-migrate
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hutch.labels" (list . "migrate") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  podSelector:
    matchLabels: {{- include "hutch.selector" (list . "migrate") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    {{- with $policy.database }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    {{- include "hutch.toDNS" . | nindent 4 }}
{{- if .Values.nodes.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-node-deny
  namespace: {{ include "hutch.nodeNamespace" . | quote }}
  labels: {{- include "hutch.labels" (list . "node") | nindent 4 }}
spec:
  {{- if .Values.nodes.createNamespace }}
  podSelector: {}
  {{- else }}
  podSelector:
    matchLabels: {app.kubernetes.io/name: hutch, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  {{- end }}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-node
  namespace: {{ include "hutch.nodeNamespace" . | quote }}
  labels: {{- include "hutch.labels" (list . "node") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "hutch.selector" (list . "node") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{- include "hutch.peer" (list . "replica") | nindent 8 }}
      ports: [{port: 8443}]
    {{- include "hutch.fromMonitoring" . | nindent 4 }}
  egress:
    - to: {{- include "hutch.peer" (list . "replica") | nindent 8 }}
      ports: [{port: 8443}]
    {{- include "hutch.toDNS" . | nindent 4 }}
    {{- include "hutch.toInternet" . | nindent 4 }}
    {{- with $policy.nodeEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
