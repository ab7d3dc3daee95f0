{{- range $provider := .Values.providers }}
{{- $worker := mergeOverwrite (deepCopy $.Values.worker) (.worker | default dict) }}
{{- $scaling := $worker.autoscaling }}
{{- $pod := dict "root" $ "component" "worker" "provider" .name "config" true "database" true "broker" true "keys" true }}
{{- $_ := set $pod "args" (list "worker" "--provider" .name "--metrics-host" "0.0.0.0" "--metrics-port" "9100") }}
{{- $_ := set $pod "port" (dict "name" "metrics" "number" 9100 "path" "/metrics") }}
{{- $_ := set $pod "resources" $worker.resources }}
{{- if not $scaling.enabled }}{{ $_ := set $pod "replicas" $worker.replicas }}{{ end }}
---
{{ include "tracepin.deployment" $pod }}
{{- if $scaling.enabled }}
{{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) }}
{{- fail (printf "provider %s: autoscaling.minReplicas is above maxReplicas" .name) }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "tracepin.metadata" $pod | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "tracepin.objectName" $pod }}
  pollingInterval: 10
  minReplicaCount: {{ int $scaling.minReplicas }}
  maxReplicaCount: {{ int $scaling.maxReplicas }}
  {{- /* Not Redis's lists: they lack the shards in hand, so busy workers would look idle and be removed. */}}
  advanced:
    scalingModifiers:
      formula: queued + running
      target: {{ int $scaling.shardsPerWorker | quote }}
      metricType: AverageValue
  triggers:
    {{- range list "queued" "running" }}
    - type: metrics-api
      name: {{ . }}
      metadata:
        url: http://{{ include "tracepin.name" $ }}-scheduler.{{ $.Release.Namespace }}.svc:9100/metrics
        format: prometheus
        valueLocation: 'tracepin_shards{provider="{{ $provider.name }}",state="{{ . }}"}'
        targetValue: {{ int $scaling.shardsPerWorker | quote }}
    {{- end }}
{{- end }}
{{- end }}
