{{- $name := printf "%s-replica" (include "hutch.name" .) }}
{{- $it := list . "replica" }}
{{- $config := include "hutch.replicaConfig" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hutch.labels" $it | nindent 4 }}
  {{- with .Values.replicas.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hutch.labels" $it | nindent 4 }}
data:
  hutch.yaml: | {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hutch.labels" $it | nindent 4 }}
spec:
  replicas: {{ .Values.replicas.count }}
  minReadySeconds: 5
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "hutch.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hutch.labels" $it | nindent 8 }}
      annotations: {{- merge (dict "hutch.dev/config" (sha256sum $config)) .Values.replicas.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "hutch.pod" . | nindent 6 }}
      {{- include "hutch.restrictedPod" . | nindent 6 }}
      terminationGracePeriodSeconds: 90
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "hutch.selector" $it | nindent 14 }}
        {{- end }}
      containers:
        - name: replica
          {{- include "hutch.image" $it | nindent 10 }}
          args: [serve]
          env:
            # Not a flag, so that `kubectl exec` of `hutch admin` has it too.
            - {name: HUTCH_CONFIG, value: /etc/hutch/config/hutch.yaml}
          ports:
            - {name: https, containerPort: 8443}
            - {name: metrics, containerPort: 9090}
          {{- include "hutch.restrictedContainer" . | nindent 10 }}
          {{- include "hutch.probes" 30 | nindent 10 }}
          resources: {{- toYaml .Values.replicas.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/hutch/config, readOnly: true}
            - {name: keys, mountPath: /etc/hutch/keys, readOnly: true}
            - {name: database, mountPath: /etc/hutch/database, readOnly: true}
            {{- range $i, $_ := .Values.secrets.tls }}
            - {name: tls-{{ $i }}, mountPath: /etc/hutch/tls/{{ $i }}, readOnly: true}
            {{- end }}
            {{- if .Values.replicas.secretFiles }}
            - {name: secrets, mountPath: /etc/hutch/secrets, readOnly: true}
            {{- end }}
            {{- if .Values.store.claim }}
            - {name: store, mountPath: /var/lib/hutch/store}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: keys
          secret: {secretName: {{ quote .Values.secrets.keys }}, defaultMode: 0440}
        - name: database
          secret: {secretName: {{ quote .Values.secrets.database }}, defaultMode: 0440}
        {{- range $i, $secret := .Values.secrets.tls }}
        - name: tls-{{ $i }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 0440}
        {{- end }}
        {{- with .Values.replicas.secretFiles }}
        {{- include "hutch.secretFiles" . | nindent 8 }}
        {{- end }}
        {{- with .Values.store.claim }}
        - name: store
          persistentVolumeClaim: {claimName: {{ quote . }}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "hutch.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hutch.labels" $it | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  # Keeps visitors' addresses, which throttles and previews' networks go by.
  externalTrafficPolicy: Local
  {{- end }}
  selector: {{- include "hutch.selector" $it | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https{{ if .Values.ingress.enabled }}, appProtocol: https{{ end }}}
