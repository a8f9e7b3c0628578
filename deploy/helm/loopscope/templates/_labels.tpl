{{- define "loopscope.labels" -}}
app.kubernetes.io/name: loopscope
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}
