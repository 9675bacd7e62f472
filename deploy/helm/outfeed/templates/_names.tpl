{{- define "outfeed.name" -}}
{{- if contains "outfeed" .Release.Name -}}
{{- .Release.Name | trunc 45 | trimSuffix "-" -}}
{{- else -}}
{{- printf "%s-outfeed" (.Release.Name | trunc 37 | trimSuffix "-") -}}
{{- end -}}
{{- end }}

{{- define "outfeed.selector" -}}
app.kubernetes.io/name: outfeed
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "outfeed.labels" -}}
{{ include "outfeed.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The Secret that holds the store's URI. Empty for an embedded store. */}}
{{- define "outfeed.storeSecret" -}}
{{- if and .Values.store.existingSecret .Values.store.uri -}}
{{- fail "set store.existingSecret or store.uri, not both" -}}
{{- else if .Values.store.uri -}}
{{- include "outfeed.name" . -}}
{{- else -}}
{{- .Values.store.existingSecret -}}
{{- end -}}
{{- end }}
