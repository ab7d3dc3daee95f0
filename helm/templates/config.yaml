apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tracepin.metadata" (dict "root" . "component" "config") | nindent 2 }}
data:
  tracepin.yaml: |
    {{- include "tracepin.config" . | nindent 4 }}
  {{- range $name, $text := .Values.files }}
  {{ quote $name }}: {{ quote $text }}
  {{- end }}
