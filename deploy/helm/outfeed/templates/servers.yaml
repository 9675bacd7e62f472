{{- $name := include "outfeed.name" . }}
{{- $store := include "outfeed.storeSecret" . }}
{{- $tls := and .Values.tls.enabled (or .Values.secure .Values.tls.existingSecret) }}
{{- $scheme := ternary "HTTPS" "HTTP" (not (empty $tls)) }}
{{- if and (gt (int .Values.replicas) 1) (not $store) }}
{{- fail "several replicas need a store that they share: set store.existingSecret or store.uri" }}
{{- end }}
{{- $unset := dict }}
{{- range dig "watchdog" "webhooks" list .Values.config }}
{{- with or .url_env .urlEnv }}{{ $_ := set $unset . true }}{{ end }}
{{- end }}
{{- range .Values.env }}{{ $_ := unset $unset .name }}{{ end }}
{{- if and $unset (not .Values.envFrom) }}
{{- fail (printf "a webhook's url_env is %s, which the pods would lack: give it under env or envFrom" (keys $unset | sortAlpha | first)) }}
{{- end }}
apiVersion: apps/v1
kind: {{ if $store }}Deployment{{ else }}StatefulSet{{ end }}
metadata:
  name: {{ $name }}
  labels: {{- include "outfeed.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "outfeed.selector" . | nindent 6 }}
  {{- if not $store }}
  serviceName: {{ $name }}-servers
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.volume.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.volume.size }}
  {{- end }}
  template:
    metadata:
      labels: {{- include "outfeed.labels" . | nindent 8 }}
      annotations:
        # The servers do not watch their settings, so each upgrade restarts them.
        # A hash of them would let a password be guessed offline.
        outfeed/revision: {{ quote .Release.Revision }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      # Or else a Service named outfeed would set variables that look like Outfeed's own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 7411
        runAsGroup: 7411
        fsGroup: 7411
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "outfeed.selector" . | nindent 14 }}
      imagePullSecrets: {{- toYaml .Values.image.pullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity: {{- toYaml .Values.affinity | nindent 8 }}
      containers:
        - name: outfeed
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --config=/etc/outfeed/settings/config.json
            - --log-format=json
            - {{ ternary "--secure" "--insecure" .Values.secure }}
            {{- if $store }}
            - --store-file=/etc/outfeed/store/uri
            {{- end }}
            {{- if and $tls .Values.tls.existingSecret }}
            - --tls-cert=/etc/outfeed/tls/tls.crt
            - --tls-key=/etc/outfeed/tls/tls.key
            {{- else if $tls }}
            {{- range $service := list $name (print $name "-servers") }}
            - --tls-name={{ $service }}
            - --tls-name={{ $service }}.{{ $.Release.Namespace }}.svc
            {{- end }}
            {{- range .Values.tls.names }}
            - {{ printf "--tls-name=%s" . | quote }}
            {{- end }}
            {{- else if .Values.secure }}
            - --no-tls
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{- toYaml .Values.env | nindent 12 }}
          envFrom: {{- toYaml .Values.envFrom | nindent 12 }}
          ports:
            - {name: grpc, containerPort: 7411}
            - {name: web, containerPort: 7412}
          # Opening a large store, or loading language models, may take minutes.
          startupProbe:
            httpGet: {path: /healthz, port: web, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: web, scheme: {{ $scheme }}}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: web, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: settings, mountPath: /etc/outfeed/settings, readOnly: true}
            {{- if $store }}
            - {name: store, mountPath: /etc/outfeed/store, readOnly: true}
            {{- end }}
            {{- if and $tls .Values.tls.existingSecret }}
            - {name: tls, mountPath: /etc/outfeed/tls, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: settings
          secret: {secretName: {{ $name }}}
        {{- if $store }}
        - name: store
          secret: {secretName: {{ quote $store }}}
        - name: data
          emptyDir: {}
        {{- end }}
        {{- if and $tls .Values.tls.existingSecret }}
        - name: tls
          secret: {secretName: {{ quote .Values.tls.existingSecret }}}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
