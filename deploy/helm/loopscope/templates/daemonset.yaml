apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "loopscope.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "loopscope.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "loopscope.labels" . | nindent 8 }}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named loopscope would set LOOPSCOPE_* variables
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: agent
          image: {{ printf "%s:%v" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [agent, --listen, {{ ternary ":7070" "127.0.0.1:7070" .Values.expose | quote }}]
          env:
            {{- range $name, $key := dict "LOOPSCOPE_TOKEN" "token" "LOOPSCOPE_METRICS_TOKEN" "metrics-token" }}
            - name: {{ $name }}
              valueFrom:
                secretKeyRef: { name: {{ $.Values.existingSecret | default $.Release.Name }}, key: {{ $key }} }
            {{- end }}
            - name: NODE_NAME
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
            {{- $variables := merge (dict) .Values.env (dict "OTEL_RESOURCE_ATTRIBUTES" "host.name=$(NODE_NAME)") }}
            {{- range $name, $value := $variables }}
            - name: {{ $name }}
              value: {{ $value | quote }}
            {{- end }}
          {{- if .Values.expose }}
          ports:
            - { name: http, containerPort: 7070 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            privileged: false
            # Kubernetes passes capabilities on to root alone.
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE{{ if .Values.sysAdmin }}, SYS_ADMIN{{ end }}]
            seccompProfile: { type: RuntimeDefault }
            # The default profile lets a container read only processes under that same profile.
            appArmorProfile: { type: Unconfined }
          volumeMounts:
            - { name: data, mountPath: /var/lib/loopscope }
            - { name: tracefs, mountPath: /sys/kernel/tracing, readOnly: true }
            # Only the names of the links are read: they hold each container's pod and namespace.
            - { name: containers, mountPath: /var/log/containers, readOnly: true }
      volumes:
        - name: data
          hostPath: { path: {{ .Values.hostDataDir | quote }}, type: DirectoryOrCreate }
        - name: tracefs
          hostPath: { path: /sys/kernel/tracing }
        - name: containers
          hostPath: { path: /var/log/containers }
