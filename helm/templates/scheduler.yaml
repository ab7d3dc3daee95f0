{{- $pod := dict "root" . "component" "scheduler" "config" true "database" true "broker" true }}
{{- $_ := set $pod "args" (list "scheduler" "--metrics-host" "0.0.0.0" "--metrics-port" "9100") }}
{{- $_ := set $pod "port" (dict "name" "metrics" "number" 9100 "path" "/metrics") }}
{{- $_ := set $pod "resources" .Values.scheduler.resources }}
{{- $_ := set $pod "replicas" .Values.scheduler.replicas }}
{{ include "tracepin.deployment" $pod }}
---
{{ include "tracepin.service" $pod }}
