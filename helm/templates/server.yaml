{{- if .Values.server.enabled }}
{{- $pod := dict "root" . "component" "server" "config" true "database" true "ingest" true }}
{{- $_ := set $pod "args" (list "serve" "--host" "0.0.0.0" "--port" "4318") }}
{{- $_ := set $pod "port" (dict "name" "otlp-http" "number" 4318 "path" "/healthz") }}
{{- $_ := set $pod "resources" .Values.server.resources }}
{{- $_ := set $pod "replicas" .Values.server.replicas }}
{{ include "tracepin.deployment" $pod }}
---
{{ include "tracepin.service" $pod }}
{{- end }}
