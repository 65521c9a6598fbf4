{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "gisila.metadata" . | nindent 2 }}
spec:
  # Not minAvailable, which would block a node's drain when there is one replica.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "gisila.selector" . | nindent 6 }}
{{- end }}
