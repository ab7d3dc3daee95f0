{{- if .Values.flower.enabled }}
{{- $pod := dict "root" . "component" "flower" "broker" true "login" true "replicas" 1 }}
{{- $_ := set $pod "args" (list "flower" "--host" "0.0.0.0" "--port" "5555") }}
{{- $_ := set $pod "port" (dict "name" "http" "number" 5555 "path" "/healthcheck") }}
{{- $_ := set $pod "resources" .Values.flower.resources }}
{{ include "tracepin.deployment" $pod }}
---
{{ include "tracepin.service" $pod }}
{{- end }}
