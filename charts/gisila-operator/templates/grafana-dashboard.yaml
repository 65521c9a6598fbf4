{{- if .Values.grafanaDashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gisila.metadata" . | nindent 2 }}
    {{- with .Values.grafanaDashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  gisila.json: {{ .Files.Get "files/grafana-dashboard.json" | toJson }}
{{- end }}
