{{- with $g := .Values.gateway }}{{ if $g.enabled }}
{{- $part := dict "root" $ "name" "gateway" "values" $g }}
{{- $args := list "gateway" "--json" "--config=/etc/mandat/config.yaml" "--spool=/var/spool/mandat" }}
{{- if gt (int $g.replicas) 1 }}
  {{- $args = append $args "--share-replays" }}
{{- end }}
{{- $mounts := list (dict "name" "spool" "mountPath" "/var/spool/mandat") }}
{{ include "mandat.surroundings" $part }}
---
# A StatefulSet, so that each pod finds the decisions that the one before it had not shipped.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "mandat.metadata" $part | nindent 2 }}
spec:
  replicas: {{ int $g.replicas }}
  serviceName: {{ include "mandat.name" $part }}
  # Otherwise a pod that waits for the authority would hold up the others, and its own repair.
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels:
      {{- include "mandat.selector" $part | nindent 6 }}
  template:
    {{- merge (dict "args" $args "env" list "mounts" $mounts) $part | include "mandat.pod" | nindent 4 }}
  volumeClaimTemplates:
    - metadata: {name: spool}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $g.spool.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ quote $g.spool.size }}}}
{{- end }}{{ end }}
