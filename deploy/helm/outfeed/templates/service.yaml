{{- range $suffix := list "" "-servers" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "outfeed.name" $ }}{{ $suffix }}
  labels: {{- include "outfeed.labels" $ | nindent 4 }}
  {{- if not $suffix }}
  annotations: {{- toYaml $.Values.service.annotations | nindent 4 }}
  {{- end }}
spec:
  {{- if $suffix }}
  # One name with the address of each ready server.
  clusterIP: None
  {{- else }}
  type: {{ $.Values.service.type }}
  {{- end }}
  selector: {{- include "outfeed.selector" $ | nindent 4 }}
  ports:
    - {name: grpc, port: 7411, targetPort: grpc}
    - {name: web, port: 7412, targetPort: web}
{{- end }}
