apiVersion: v1
kind: Secret
metadata:
  name: {{ include "outfeed.name" . }}
  labels: {{- include "outfeed.labels" . | nindent 4 }}
data:
  config.json: {{ toJson .Values.config | b64enc }}
  {{- with .Values.store.uri }}
  uri: {{ b64enc . }}
  {{- end }}
