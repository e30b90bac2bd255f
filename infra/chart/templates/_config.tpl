{{/* A configuration file. Takes its section, where that is in the values, those values, and the chart's own settings. */}}
{{- define "hutch.config" -}}
{{- $settings := deepCopy .own -}}
{{- range $name, $_ := .values.secretFiles -}}
  {{- if hasKey $settings $name -}}
    {{- fail (printf "%s.secretFiles has %s, which the chart sets itself: use its value in values.yaml" $.at $name) -}}
  {{- else if hasSuffix "-file" $name -}}
    {{- $_ := set $settings $name (printf "/etc/hutch/secrets/%s" $name) -}}
  {{- end -}}
{{- end -}}
{{- range $name, $value := .values.settings -}}
  {{- if or (hasKey $settings $name) (has $name $.reserved) -}}
    {{- fail (printf "%s.settings has %s, which the chart sets itself: use its value in values.yaml" $.at $name) -}}
  {{- end -}}
  {{- $_ := set $settings $name $value -}}
{{- end -}}
{{- /* Through JSON, which writes a large whole number without an exponent. */ -}}
version: 1
{{ .section }}:
{{- range $name, $value := $settings }}
  {{ $name }}: {{ toRawJson $value }}
{{- end }}
{{- end }}

{{- define "hutch.replicaConfig" -}}
{{- $own := dict "listen" ":8443" "metrics-listen" ":9090" "public-url" .Values.publicURL "min-tier" .Values.minTier
  "keys" "/etc/hutch/keys/keys.json" "database-url-file" "/etc/hutch/database/url" "store" (.Values.store.url | default "/var/lib/hutch/store") -}}
{{- with .Values.previewURL }}{{ $_ := set $own "preview-url" . }}{{ end -}}
{{- range $i, $_ := .Values.secrets.tls -}}
  {{- $_ := set $own "tls-cert" (append (get $own "tls-cert" | default list) (printf "/etc/hutch/tls/%d/tls.crt" $i)) -}}
  {{- $_ := set $own "tls-key" (append (get $own "tls-key" | default list) (printf "/etc/hutch/tls/%d/tls.key" $i)) -}}
{{- end -}}
{{- if and .Values.ingress.enabled (not (hasKey .Values.replicas.settings "trusted-proxies")) }}{{ $_ := set $own "trusted-proxies" 1 }}{{ end -}}
{{- include "hutch.config" (dict "section" "serve" "at" "replicas" "values" .Values.replicas "own" $own "reserved" (list "preview-url" "database-owner-url-file")) -}}
{{- end }}

{{- define "hutch.nodeConfig" -}}
{{- $own := dict "listen" ":8443" "metrics-listen" ":9090" "runtime" .Values.nodes.runtime "data-dir" .Values.nodes.dataDir
  "top-cgroups" true "join" (.Values.nodes.joinURL | default .Values.publicURL) -}}
{{- include "hutch.config" (dict "section" "node" "at" "nodes" "values" .Values.nodes "own" $own "reserved" (list "name" "advertise" "join-token-file" "identity")) -}}
{{- end }}
