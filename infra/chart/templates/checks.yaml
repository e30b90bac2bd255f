{{- /* What values.schema.json can't say in words that help. All problems are told at once. */ -}}
{{- $problems := list -}}
{{- $v := .Values -}}
{{- if not $v.images.registry -}}
  {{- $problems = append $problems "images.registry is empty: name where `./task images:push` put the images" -}}
{{- end -}}
{{- if not $v.publicURL -}}
  {{- $problems = append $problems "publicURL is empty: name where people reach Hutch, as https://HOST" -}}
{{- end -}}
{{- if eq (empty $v.store.url) (empty $v.store.claim) -}}
  {{- $problems = append $problems "give one of store.url and store.claim, as replicas share their store" -}}
{{- end -}}
{{- if eq (empty $v.secrets.tls) (empty $v.replicas.settings.acme) -}}
  {{- $problems = append $problems "give one of secrets.tls and replicas.settings.acme, as replicas end TLS themselves" -}}
{{- end -}}
{{- if and $v.ingress.enabled (empty $v.secrets.tls) -}}
  {{- $problems = append $problems "an Ingress needs secrets.tls: with ACME, use service.type LoadBalancer" -}}
{{- end -}}
{{- if and $v.networkPolicy.enabled (empty $v.networkPolicy.database) -}}
  {{- $problems = append $problems "networkPolicy.database is empty: give the egress rule that reaches PostgreSQL" -}}
{{- end -}}
{{- if and $v.networkPolicy.enabled $v.podMonitor.enabled (empty $v.networkPolicy.monitoring) -}}
  {{- $problems = append $problems "networkPolicy.monitoring is empty: name the peers that the PodMonitor's Prometheus runs as" -}}
{{- end -}}
{{- if $v.nodes.enabled -}}
  {{- if eq (include "hutch.nodeNamespace" .) .Release.Namespace -}}
    {{- $problems = append $problems "nodes.namespace is the release's: privileged pods must not share one with the replicas' Secrets" -}}
  {{- end -}}
  {{- $reach := dict "kernel" (list "kernel") "gvisor" (list "kernel" "gvisor") "firecracker" (list $v.minTier) -}}
  {{- if not (has $v.minTier (get $reach $v.nodes.runtime)) -}}
    {{- $problems = append $problems (printf "nodes.runtime is %s, which is below minTier %s: no sandbox could run unless you lower that too" $v.nodes.runtime $v.minTier) -}}
  {{- end -}}
{{- end -}}
{{- with $problems -}}
  {{- fail (printf "\n- %s" (join "\n- " .)) -}}
{{- end -}}
