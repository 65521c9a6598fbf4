{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gisila.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gisila.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- with .Values.networkPolicy.metricsFrom }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: http}]
  {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
