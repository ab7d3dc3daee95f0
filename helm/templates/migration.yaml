{{- if .Values.migration.enabled }}
{{- /* No config: on a first install the hook runs before the ConfigMap exists. */}}
{{- $pod := dict "root" . "component" "migration" "database" true "args" (list "migrate") }}
{{- $_ := set $pod "resources" .Values.migration.resources }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tracepin.metadata" $pod | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    {{- include "tracepin.pod" $pod | nindent 4 }}
{{- end }}
