{{/* At most 25 characters, so that KEDA's keda-hpa-NAME-worker-PROVIDER stays within 63. */}}
{{- define "tracepin.name" -}}
{{- $name := ternary .Release.Name (printf "%s-tracepin" .Release.Name) (contains "tracepin" .Release.Name) -}}
{{- if gt (len $name) 25 -}}
{{ trunc 18 $name | trimSuffix "-" }}-{{ sha256sum $name | trunc 6 }}
{{- else -}}
{{ $name }}
{{- end -}}
{{- end }}

{{/* This and the next three take a dict of root, component and, for a worker, provider. */}}
{{- define "tracepin.selector" -}}
app.kubernetes.io/name: tracepin
app.kubernetes.io/instance: {{ quote .root.Release.Name }}
app.kubernetes.io/component: {{ .component }}
{{- with .provider }}
tracepin/provider: {{ quote . }}
{{- end }}
{{- end }}

{{- define "tracepin.labels" -}}
{{ include "tracepin.selector" . }}
app.kubernetes.io/version: {{ quote .root.Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{- define "tracepin.objectName" -}}
{{ include "tracepin.name" .root }}-{{ .component }}{{ with .provider }}-{{ . }}{{ end }}
{{- end }}

{{- define "tracepin.metadata" -}}
name: {{ include "tracepin.objectName" . }}
namespace: {{ quote .root.Release.Namespace }}
labels:
  {{- include "tracepin.labels" . | nindent 2 }}
{{- end }}

{{- define "tracepin.keyVariable" -}}
API_KEY_{{ .name | upper | replace "-" "_" }}
{{- end }}

{{/* Takes a variable's name and the values that name its Secret. */}}
{{- define "tracepin.fromSecret" -}}
- name: {{ first . }}
  valueFrom:
    secretKeyRef:
      name: {{ quote (last .).existingSecret }}
      key: {{ quote (last .).key }}
{{- end }}

{{/* tracepin.yaml. Providers are written one by one, because toYaml would sort them and change the default. */}}
{{- define "tracepin.config" -}}
{{- $seen := dict -}}
providers:
{{- range .Values.providers }}
  {{- if hasKey $seen .name }}{{ fail (printf "providers: %s is listed twice" .name) }}{{ end }}
  {{- $_ := set $seen .name true }}
  {{- $settings := deepCopy (.config | default dict) }}
  {{- if .apiKey }}{{ $_ := set $settings "api_key_env" (include "tracepin.keyVariable" .) }}{{ end }}
  {{ quote .name }}:
    {{- toYaml $settings | nindent 4 }}
{{- end }}
{{- with .Values.config }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/*
A pod template. Beside what the labels take, the dict has args and resources; what the process gets (config,
database, broker, keys, login, ingest); and, unless it runs to an end, the port and the path to probe.
*/}}
{{- define "tracepin.pod" -}}
{{- $values := .root.Values -}}
{{- $annotations := deepCopy ($values.podAnnotations | default dict) -}}
{{- if .config }}
  {{- $mounted := list (include "tracepin.config" .root) $values.files | toJson }}
  {{- $_ := set $annotations "checksum/config" (sha256sum $mounted) }}
{{- end -}}
metadata:
  labels:
    {{- include "tracepin.labels" . | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  restartPolicy: {{ if .port }}Always{{ else }}Never{{ end }}
  automountServiceAccountToken: false
  {{- /* A Service named flower would set FLOWER_* variables, and Flower crashes on those it does not know. */}}
  enableServiceLinks: false
  terminationGracePeriodSeconds: 30
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    seccompProfile:
      type: RuntimeDefault
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
  {{- with get $values $key }}
  {{ $key }}:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  containers:
    - name: {{ .component }}
      image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args: {{ toJson .args }}
      {{- if .config }}
      workingDir: /etc/tracepin
      {{- end }}
      env:
        {{- if .config }}
        - name: TRACEPIN_CONFIG
          value: /etc/tracepin/tracepin.yaml
        {{- end }}
        {{- if .database }}
        {{- include "tracepin.fromSecret" (list "TRACEPIN_DATABASE" $values.database) | nindent 8 }}
        {{- end }}
        {{- if .broker }}
        {{- include "tracepin.fromSecret" (list "TRACEPIN_BROKER" $values.broker) | nindent 8 }}
        {{- end }}
        {{- if .login }}
        {{- include "tracepin.fromSecret" (list "FLOWER_BASIC_AUTH" $values.flower.basicAuth) | nindent 8 }}
        {{- end }}
        {{- if .ingest }}
        {{- include "tracepin.fromSecret" (list "TRACEPIN_INGEST_TOKEN" $values.server.token) | nindent 8 }}
        {{- if $values.server.viewToken.existingSecret }}
        {{- include "tracepin.fromSecret" (list "TRACEPIN_VIEW_TOKEN" $values.server.viewToken) | nindent 8 }}
        {{- end }}
        {{- end }}
        {{- if .keys }}
        {{- /* Every provider's, since a run's baseline and judge may be on another one. */}}
        {{- range $values.providers }}
        {{- if .apiKey }}
        {{- include "tracepin.fromSecret" (list (include "tracepin.keyVariable" .) .apiKey) | nindent 8 }}
        {{- end }}
        {{- end }}
        {{- end }}
        {{- with $values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .port }}
      ports:
        - name: {{ .name }}
          containerPort: {{ .number }}
      {{- /* The long timeout outlasts the scheduler's own wait for a server that does not answer. */}}
      {{- $get := dict "httpGet" (dict "path" .path "port" .name) "timeoutSeconds" 15 }}
      startupProbe: {{ merge (dict "periodSeconds" 2 "failureThreshold" 60) $get | toJson }}
      readinessProbe: {{ merge (dict "periodSeconds" 20 "failureThreshold" 3) $get | toJson }}
      livenessProbe: {{ merge (dict "periodSeconds" 20 "failureThreshold" 6) $get | toJson }}
      {{- end }}
      resources:
        {{- toYaml (.resources | default dict) | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: tmp
          mountPath: /tmp
        {{- if .config }}
        - name: config
          mountPath: /etc/tracepin
          readOnly: true
        {{- end }}
        {{- with $values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: tmp
      emptyDir: {}
    {{- if .config }}
    - name: config
      configMap:
        name: {{ include "tracepin.name" .root }}-config
    {{- end }}
    {{- with $values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/* Takes the pod's dict. Without replicas, the number is left to an autoscaler. */}}
{{- define "tracepin.deployment" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tracepin.metadata" . | nindent 2 }}
spec:
  {{- if hasKey . "replicas" }}
  replicas: {{ int .replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "tracepin.selector" . | nindent 6 }}
  template:
    {{- include "tracepin.pod" . | nindent 4 }}
{{- end }}

{{- define "tracepin.service" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "tracepin.metadata" . | nindent 2 }}
spec:
  type: ClusterIP
  selector:
    {{- include "tracepin.selector" . | nindent 4 }}
  ports:
    - name: {{ .port.name }}
      port: {{ .port.number }}
      targetPort: {{ .port.name }}
{{- end }}
