{{- define "gisila.name" -}}
{{- printf "%s-operator" (.Release.Name | trimSuffix "-operator" | trunc 50 | trimSuffix "-") -}}
{{- end -}}

{{/* For objects outside the release's namespace, where two releases may meet. */}}
{{- define "gisila.sharedName" -}}
{{- printf "%s:%s" (include "gisila.name" .) .Release.Namespace -}}
{{- end -}}

{{- define "gisila.selector" -}}
app.kubernetes.io/name: gisila-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "gisila.labels" -}}
{{ include "gisila.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/part-of: gisila
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "gisila.metadata" -}}
name: {{ include "gisila.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "gisila.labels" . | nindent 2 }}
{{- end -}}

{{- define "gisila.image" -}}
{{- .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- with .Values.image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{- define "gisila.beatPullSecrets" -}}
{{- $secrets := (.Values.beat | default dict).imagePullSecrets -}}
{{- if not (kindIs "slice" $secrets) }}{{ $secrets = .Values.imagePullSecrets }}{{ end -}}
{{- range $position, $secret := $secrets }}{{ if $position }},{{ end }}{{ $secret.name }}{{ end -}}
{{- end -}}

{{- define "gisila.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "gisila.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end -}}
