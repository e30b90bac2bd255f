{{- define "hutch.toDNS" -}}
{{- with .Values.networkPolicy.dns -}}
- to: {{- toYaml . | nindent 4 }}
  ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- end }}
{{- end }}

{{- /* Hutch's own guard refuses these ranges too. This holds if that fails. */}}
{{- define "hutch.toInternet" -}}
{{- if .Values.networkPolicy.internet -}}
{{- $v4 := list "0.0.0.0/8" "10.0.0.0/8" "100.64.0.0/10" "127.0.0.0/8" "169.254.0.0/16" "172.16.0.0/12" "192.0.0.0/24" "192.168.0.0/16" "198.18.0.0/15" "224.0.0.0/3" -}}
{{- $v6 := list "::/3" "fc00::/7" "fe80::/10" "ff00::/8" -}}
{{- range .Values.networkPolicy.ownRanges -}}
  {{- if contains ":" . }}{{ $v6 = append $v6 . }}{{ else }}{{ $v4 = append $v4 . }}{{ end -}}
{{- end -}}
- to:
    - ipBlock: {cidr: 0.0.0.0/0, except: {{ toJson $v4 }}}
    - ipBlock: {cidr: "::/0", except: {{ toJson $v6 }}}
{{- end }}
{{- end }}

{{- define "hutch.fromMonitoring" -}}
{{- with .Values.networkPolicy.monitoring -}}
- from: {{- toYaml . | nindent 4 }}
  ports: [{port: 9090}]
{{- end }}
{{- end }}

{{- /* Takes the chart's context and a component. */}}
{{- define "hutch.peer" -}}
- namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: {{ eq (last .) "node" | ternary (include "hutch.nodeNamespace" (first .)) (first .).Release.Namespace | quote }}
  podSelector:
    matchLabels: {{- include "hutch.selector" . | nindent 6 }}
{{- end }}
