{{- if .Values.ingress.enabled }}
{{- $hosts := list (urlParse .Values.publicURL).hostname }}
{{- with .Values.previewURL }}{{ $hosts = append $hosts (printf "*.%s" (urlParse .).hostname) }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "hutch.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hutch.labels" (list . "replica") | nindent 4 }}
  {{- with .Values.ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.secrets.tls }}
  # The first Secret is the console's, and the last the previews'.
  tls:
    {{- range $i, $host := $hosts }}
    - hosts: [{{ lower $host | quote }}]
      secretName: {{ eq $i 0 | ternary (first $.Values.secrets.tls) (last $.Values.secrets.tls) | quote }}
    {{- end }}
  {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ lower . | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "hutch.name" $ }}, port: {name: https}}
    {{- end }}
{{- end }}
