# See docs/cluster.md. Secrets are named here, never written here.

image:
  repository: "" # required: no image is published, so build and push your own
  tag: "" # the chart's appVersion by default
  pullPolicy: IfNotPresent
  pullSecrets: []

database: # required: holds postgresql://USER:PASSWORD@HOST/DB
  existingSecret: ""
  key: database-url

broker: # required: holds redis://:PASSWORD@HOST:6379/0, or rediss://
  existingSecret: ""
  key: broker-url

# Required. Each gets a worker Deployment. It is a list because the first is the default, and Helm sorts maps.
providers: []
#  - name: openai
#    apiKey: {existingSecret: provider-keys, key: openai}
#    config: {rpm: 5000, share: 0.5}    # the provider's keys in tracepin.yaml
#    worker: {replicas: 2}              # overrides `worker` below

# The rest of tracepin.yaml.
config: {}

# Files that the config names, such as baseline.system_prompt: each name with its text.
files: {}

scheduler:
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

worker:
  replicas: 1
  # No CPU limit: a throttled worker would time its own waiting as the provider's latency.
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}
  autoscaling: # needs KEDA
    enabled: false
    minReplicas: 1
    maxReplicas: 4
    shardsPerWorker: 8 # what one worker takes at once with the default max_in_flight

flower:
  enabled: false
  basicAuth: # required with Flower: holds USER:PASSWORD
    existingSecret: ""
    key: flower-auth
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}

server: # `tracepin serve`, which takes traces over OTLP/HTTP
  enabled: false
  replicas: 1
  token: # required with the server
    existingSecret: ""
    key: ingest-token
  viewToken: # without one, the web app is closed
    existingSecret: ""
    key: view-token
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

migration:
  enabled: true
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 512Mi}

# For every pod.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
