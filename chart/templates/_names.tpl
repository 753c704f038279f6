{{- /* Most templates take a part: a dict with the chart's "root", the part's "name" and its "values". */}}

{{- /* A Service's name begins with a letter, and a StatefulSet's has at most 52. A hash keeps cut names apart. */}}
{{- define "mandat.name" -}}
{{- $release := regexReplaceAll "^[0-9]" (replace "." "-" .root.Release.Name) "mandat-${0}" }}
{{- if gt (len $release) 42 }}
  {{- $release = printf "%s-%s" (trunc 35 $release) (sha256sum .root.Release.Name | trunc 6) }}
{{- end }}
{{- $release }}-{{ .name }}
{{- end }}

{{- define "mandat.selector" -}}
app.kubernetes.io/name: mandat
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .name }}
{{- end }}

{{- define "mandat.metadata" -}}
name: {{ include "mandat.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "mandat.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{- define "mandat.port" -}}
{{ eq .name "authority" | ternary 8470 8471 }}
{{- end }}

{{- define "mandat.scheme" -}}
{{ empty .values.tlsSecret | ternary "http" "https" }}
{{- end }}

{{- /* A part's public URL: the one given, or its Service's. */}}
{{- define "mandat.url" -}}
{{- with .values.url }}{{ . }}{{ else -}}
{{ include "mandat.scheme" . }}://{{ include "mandat.name" . }}.{{ .root.Release.Namespace }}.svc:{{ include "mandat.port" . }}
{{- end }}
{{- end }}
