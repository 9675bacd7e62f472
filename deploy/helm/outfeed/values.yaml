image:
  # Build deploy/Dockerfile, and push it to a registry of yours.
  repository: outfeed
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# More than one needs a shared store.
replicas: 1

# A MongoDB that all replicas share. Without one, the runs are kept on the volume below.
store:
  # The name of a Secret whose key `uri` holds mongodb://... After changing it, restart the servers with
  # `kubectl rollout restart`.
  existingSecret: ""
  # Or the URI itself. Helm keeps its values in the cluster, so prefer a Secret for one with a password.
  uri: ""

volume:
  size: 100Gi
  # The cluster's default if empty.
  storageClass: ""

# Tokens and TLS. With false, whoever can reach the Service can read, write and delete every run.
secure: true

tls:
  # With false, an ingress or a mesh must end TLS. Behind a mesh, jobs need OUTFEED_TLS_OPTIONAL=1 to send a token.
  enabled: true
  # A kubernetes.io/tls Secret, in place of the server's own certificate. Renewals need no restart.
  existingSecret: ""
  # Further names for the server's own certificate, such as a load balancer's.
  names: []

# The server's config file: rules, webhooks, retention and so on. It is kept in a Secret.
config: {}

# The server's environment, written as in a container's spec: for a webhook's `url_env`, or a proxy. For example:
#   env:
#     - name: SLACK_WEBHOOK_URL
#       valueFrom: {secretKeyRef: {name: slack, key: url}}
env: []
envFrom: []

extraArgs: []
# For decoding models, say.
extraVolumes: []
extraVolumeMounts: []

service:
  type: ClusterIP
  annotations: {}

resources:
  requests:
    cpu: "1"
    memory: 1Gi

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
