{{- with $a := .Values.authority }}{{ if $a.enabled }}
{{- $part := dict "root" $ "name" "authority" "values" $a }}
{{- $mounts := list }}
{{- $env := list
  (dict "name" "MANDAT_URL" "value" (include "mandat.url" $part))
  (dict "name" "MANDAT_POSTGRES" "valueFrom" (dict "secretKeyRef" (dict "name" $a.postgres.secret "key" $a.postgres.key))) }}
{{- if $a.sealing.secret }}
  {{- $env = append $env (dict "name" "MANDAT_SECRET_FILE" "value" "/etc/mandat-sealing/secret") }}
  {{- $mounts = append $mounts (dict "name" "sealing" "mountPath" "/etc/mandat-sealing" "readOnly" true) }}
{{- else }}
  {{- $env = append $env (dict "name" "MANDAT_SECRET_COMMAND" "value" $a.sealing.command) }}
{{- end }}
{{- if $a.config }}
  {{- $env = append $env (dict "name" "MANDAT_CONFIG" "value" "/etc/mandat/config.yaml") }}
{{- end }}
{{- if $a.policy }}
  {{- $env = append $env (dict "name" "MANDAT_POLICY" "value" "/etc/mandat/policy.yaml") }}
{{- end }}
{{ include "mandat.surroundings" $part }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "mandat.metadata" $part | nindent 2 }}
spec:
  replicas: {{ int $a.replicas }}
  # An old replica serves until a new one is ready.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  progressDeadlineSeconds: {{ add (int $a.startupSeconds) 600 }}
  selector:
    matchLabels:
      {{- include "mandat.selector" $part | nindent 6 }}
  template:
    {{- merge (dict "args" (list "serve" "--json") "env" $env "mounts" $mounts) $part | include "mandat.pod" | nindent 4 }}
{{- end }}{{ end }}
