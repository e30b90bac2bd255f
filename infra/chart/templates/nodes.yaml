{{- if .Values.nodes.enabled }}
{{- $name := printf "%s-node" (include "hutch.name" .) }}
{{- $namespace := include "hutch.nodeNamespace" . | quote }}
{{- $it := list . "node" }}
{{- $config := include "hutch.nodeConfig" . }}
{{- $firecracker := and (eq .Values.nodes.runtime "firecracker") .Values.nodes.firecrackerDir }}
{{- /* docs/kubernetes.md says what each is for. */}}
{{- $capabilities := list "chown" "dac_override" "kill" "net_admin" "net_raw" "setgid" "setuid" "sys_admin" "sys_ptrace" }}
{{- if eq .Values.nodes.runtime "firecracker" }}{{ $capabilities = concat $capabilities (list "fowner" "mknod" "sys_resource") }}{{ end }}
{{- if .Values.nodes.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels:
    {{- include "hutch.labels" $it | nindent 4 }}
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/warn: privileged
    pod-security.kubernetes.io/audit: privileged
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- include "hutch.labels" $it | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- include "hutch.labels" $it | nindent 4 }}
data:
  hutch.yaml: | {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- include "hutch.labels" $it | nindent 4 }}
spec:
  minReadySeconds: 15
  updateStrategy:
    type: {{ .Values.nodes.updateStrategy }}
    {{- if eq .Values.nodes.updateStrategy "RollingUpdate" }}
    # No surge: a data directory has one node.
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ .Values.nodes.maxUnavailable }}}
    {{- end }}
  selector:
    matchLabels: {{- include "hutch.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hutch.labels" $it | nindent 8 }}
      annotations: {{- merge (dict "hutch.dev/config" (sha256sum $config)) .Values.nodes.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "hutch.pod" . | nindent 6 }}
      # The end of a PID namespace of the pod's own would be that of every sandbox.
      hostPID: true
      terminationGracePeriodSeconds: 90
      {{- with .Values.nodes.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.nodes.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodes.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      initContainers:
        - name: templates
          {{- include "hutch.image" $it | nindent 10 }}
          command: [install-templates]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # To unpack files with their owners, modes and capabilities.
            capabilities: {drop: [ALL], add: [CHOWN, DAC_OVERRIDE, FOWNER, FSETID, SETFCAP]}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.nodes.resources | nindent 12 }}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/hutch}
      containers:
        - name: node
          {{- include "hutch.image" $it | nindent 10 }}
          # Kubernetes gives a privileged container every capability, whatever it asks to drop.
          command: [setpriv, "--bounding-set=-all,+{{ join ",+" $capabilities }}", --inh-caps=-all, hutch]
          args:
            - node
            - --name=$(NODE_NAME)
            - --advertise=[$(POD_IP)]:8443
            - --join-token-file=/etc/hutch/join/$(NODE_NAME)
          env:
            - {name: HUTCH_CONFIG, value: /etc/hutch/config/hutch.yaml}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: node, containerPort: 8443}
            - {name: metrics, containerPort: 9090}
          securityContext:
            # Nothing less lets a container open loop devices and /dev/kvm, or write /proc/sys.
            privileged: true
            readOnlyRootFilesystem: true
          # The default would be made in the host's /dev.
          terminationMessagePath: /run/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "hutch.probes" 90 | nindent 10 }}
          resources: {{- toYaml .Values.nodes.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/hutch/config, readOnly: true}
            - {name: join, mountPath: /etc/hutch/join, readOnly: true}
            {{- if .Values.nodes.secretFiles }}
            - {name: secrets, mountPath: /etc/hutch/secrets, readOnly: true}
            {{- end }}
            - {name: data, mountPath: {{ quote .Values.nodes.dataDir }}}
            - {name: cache, mountPath: /var/cache/hutch}
            - {name: run, mountPath: /run/hutch}
            - {name: dev, mountPath: /dev}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            {{- if $firecracker }}
            - {name: firecracker, mountPath: /opt/hutch/bin, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: join
          # A node that has joined needs it no more.
          secret: {secretName: {{ quote .Values.nodes.joinSecret }}, optional: true, defaultMode: 0400}
        {{- with .Values.nodes.secretFiles }}
        {{- include "hutch.secretFiles" . | nindent 8 }}
        {{- end }}
        - name: data
          hostPath: {path: {{ quote .Values.nodes.dataDir }}, type: DirectoryOrCreate}
        - name: cache
          hostPath: {path: {{ quote .Values.nodes.cacheDir }}, type: DirectoryOrCreate}
        - name: run
          hostPath: {path: /run/hutch, type: DirectoryOrCreate}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- if $firecracker }}
        - name: firecracker
          hostPath: {path: {{ quote .Values.nodes.firecrackerDir }}, type: Directory}
        {{- end }}
{{- end }}
