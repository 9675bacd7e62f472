{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "outfeed.name" . }}
  labels: {{- include "outfeed.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "outfeed.selector" . | nindent 6 }}
{{- end }}
