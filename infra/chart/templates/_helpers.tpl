{{/* What the names of this release's objects start with. */}}
{{- define "hutch.name" -}}
{{- (contains "hutch" .Release.Name | ternary .Release.Name (printf "%s-hutch" .Release.Name)) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "hutch.nodeNamespace" -}}
{{- .Values.nodes.namespace | default (printf "%s-nodes" .Release.Namespace) -}}
{{- end }}

{{/* These three take the chart's context and a component: replica, node or migrate. */}}
{{- define "hutch.selector" -}}
app.kubernetes.io/name: hutch
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "hutch.labels" -}}
{{ include "hutch.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "hutch.image" -}}
{{- $images := (first .).Values.images -}}
{{- $digest := get $images (printf "%sDigest" (last .)) -}}
{{- $version := empty $digest | ternary (printf ":%s" ($images.tag | default (first .).Chart.AppVersion)) (printf "@%s" $digest) -}}
image: {{ printf "%s/hutch-%s%s" (trimSuffix "/" $images.registry) (last .) $version | quote }}
imagePullPolicy: {{ $images.pullPolicy }}
{{- end }}

{{/* What every pod has. Services' variables would look like Hutch's own, and an unknown one of those is an error. */}}
{{- define "hutch.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with .Values.images.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "hutch.restrictedPod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.replicas.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.replicas.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "hutch.restrictedContainer" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* Takes how many times ten seconds a start may last. */}}
{{- define "hutch.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: {{ mul 5 . }}
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 2
{{- end }}

{{/* The volume of secretFiles. Hutch refuses a secret that others than its owner and group can read. */}}
{{- define "hutch.secretFiles" -}}
- name: secrets
  projected:
    defaultMode: 0440
    sources:
      {{- range $name, $from := . }}
      - secret:
          name: {{ quote $from.secret }}
          items: [{key: {{ quote $from.key }}, path: {{ quote $name }}}]
      {{- end }}
{{- end }}
