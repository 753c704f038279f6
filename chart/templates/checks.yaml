{{- /* All that is missing is named at once. The schema checks the form of what is there. */}}
{{- $a := .Values.authority }}
{{- $g := .Values.gateway }}
{{- $faults := list }}
{{- if not .Values.image }}
  {{- $faults = append $faults "image: name an image that you built from the Dockerfile" }}
{{- end }}
{{- if $a.enabled }}
  {{- if not $a.postgres.secret }}
    {{- $faults = append $faults "authority.postgres.secret: name an existing Secret that holds the database's URL" }}
  {{- end }}
  {{- if eq (empty $a.sealing.secret) (empty $a.sealing.command) }}
    {{- $faults = append $faults "authority.sealing.secret: name an existing Secret that holds the sealing secret, or set authority.sealing.command, but not both" }}
  {{- end }}
  {{- if and $a.ingress.host (not $a.url) }}
    {{- $faults = append $faults (printf "authority.url: every credential records it, so with an Ingress name it, such as https://%s" $a.ingress.host) }}
  {{- else if and (not .Values.allowHTTP) (include "mandat.url" (dict "root" . "name" "authority" "values" $a) | hasPrefix "http:") }}
    {{- $faults = append $faults "authority.url: it would be plain HTTP. Set authority.tlsSecret, or an https URL at your Ingress or proxy, or allowHTTP" }}
  {{- end }}
{{- end }}
{{- if $g.enabled }}
  {{- if not $g.config }}
    {{- $faults = append $faults "gateway.config: give the text of the gateway's configuration" }}
  {{- end }}
  {{- if not $g.secretFiles }}
    {{- $faults = append $faults "gateway.secretFiles: name the existing Secrets that hold the verifiers' credentials" }}
  {{- end }}
  {{- if and (gt (int $g.replicas) 1) (not .Values.redis.secret) }}
    {{- $faults = append $faults "redis.secret: several replicas of a gateway need Redis, or each would accept the same proof once" }}
  {{- end }}
{{- end }}
{{- if $faults }}
  {{- fail (printf "Mandat has no default secret or image. Mend these values:\n  %s" (join "\n  " $faults)) }}
{{- end }}
