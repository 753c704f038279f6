{{- /* What each part has beside its pods. */}}
{{- define "mandat.surroundings" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "mandat.metadata" . | nindent 2 }}
  annotations: {{ toJson .values.service.annotations }}
spec:
  type: {{ .values.service.type }}
  selector:
    {{- include "mandat.selector" . | nindent 4 }}
  {{- if eq .name "gateway" }}
  # An MCP session lives in one replica.
  sessionAffinity: ClientIP
  {{- end }}
  ports:
    - {name: {{ include "mandat.scheme" . }}, port: {{ include "mandat.port" . }}, targetPort: main}
{{- $part := . }}
{{- with .values.ingress }}{{ if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "mandat.metadata" $part | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls: [{hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}]
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ include "mandat.name" $part }}, port: {number: {{ include "mandat.port" $part }}}}}
{{- end }}{{ end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "mandat.metadata" . | nindent 2 }}
spec:
  # With minAvailable, a single replica would hold up every drain.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "mandat.selector" . | nindent 6 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "mandat.metadata" . | nindent 2 }}
data:
  {{- with .values.config }}
  config.yaml: {{ toJson . }}
  {{- end }}
  {{- with .values.policy }}
  policy.yaml: {{ toJson . }}
  {{- end }}
  {{- range $name, $text := .values.files }}
  {{ quote $name }}: {{ toJson $text }}
  {{- end }}
{{- end }}

{{- /* A part's pods. It takes the part's own "args", "env" and "mounts" too. */}}
{{- define "mandat.pod" -}}
{{- $all := .root.Values }}
{{- $probe := printf "port: main, scheme: %s" (include "mandat.scheme" . | upper) }}
{{- if eq .name "gateway" }}
  {{- /* On its main port these paths may be an API's own. */}}
  {{- $probe = "port: metrics, scheme: HTTP" }}
{{- end -}}
metadata:
  labels:
    {{- merge (include "mandat.selector" . | fromYaml) (default dict .values.podLabels) | toYaml | nindent 4 }}
  annotations:
    kubectl.kubernetes.io/default-container: {{ .name }}
    {{- if eq .name "authority" }}
    # Policies, certificates and a gateway's files are read again without a restart.
    checksum/config: {{ list .values.config .values.files | toJson | sha256sum }}
    {{- end }}
    {{- with .values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # A Service named mandat would set MANDAT_PORT and the like, and Mandat reads its flags from such variables.
  enableServiceLinks: false
  # The pause below, 10 s for the requests under way, and time to ship the spool.
  terminationGracePeriodSeconds: 45
  securityContext: {{ toJson $all.podSecurityContext }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "mandat.selector" . | nindent 10 }}
  automountServiceAccountToken: {{ default false .values.automountServiceAccountToken }}
  {{- range $key, $value := merge (pick .values "serviceAccountName" "nodeSelector" "tolerations" "affinity" "priorityClassName") (pick $all "imagePullSecrets") }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  {{- if or .values.initContainers .values.sidecars }}
  initContainers:
    {{- range .values.initContainers }}
    - {{ toJson . }}
    {{- end }}
    # As such they start before Mandat, and end after it.
    {{- range .values.sidecars }}
    - {{ merge (dict "restartPolicy" "Always") . | toJson }}
    {{- end }}
  {{- end }}
  containers:
    - name: {{ .name }}
      image: {{ quote $all.image }}
      {{- with $all.imagePullPolicy }}
      imagePullPolicy: {{ . }}
      {{- end }}
      command: [mandat]
      args: {{ toJson .args }}
      # Variables and not flags, so that a command under "kubectl exec" has them too.
      env:
        - {name: HOME, value: /tmp}
        - {name: MANDAT_DATA, value: /tmp/data}
        - {name: MANDAT_LISTEN, value: ":{{ include "mandat.port" . }}"}
        - {name: MANDAT_METRICS, value: ":9470"}
        {{- if $all.allowHTTP }}
        - {name: MANDAT_ALLOW_HTTP, value: "true"}
        {{- end }}
        {{- if $all.ca.secret }}
        - {name: MANDAT_CA, value: /etc/mandat-ca/ca.crt}
        {{- end }}
        {{- if .values.tlsSecret }}
        - {name: MANDAT_TLS_CERT, value: /etc/mandat-tls/tls.crt}
        - {name: MANDAT_TLS_KEY, value: /etc/mandat-tls/tls.key}
        {{- end }}
        {{- with $all.redis }}{{ if .secret }}
        - {name: MANDAT_REDIS, valueFrom: {secretKeyRef: {name: {{ quote .secret }}, key: {{ quote .key }}}}}
        {{- end }}{{ end }}
        {{- range concat .env (default list .values.env) }}
        - {{ toJson . }}
        {{- end }}
      {{- range $key, $value := pick .values "envFrom" "resources" }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      ports:
        - {name: main, containerPort: {{ include "mandat.port" . }}}
        - {name: metrics, containerPort: 9470}
      startupProbe:
        httpGet: {path: /healthz, {{ $probe }}}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: {{ div (int .values.startupSeconds) 2 }}
      # Not /readyz: a restart mends neither a database nor an authority that is away.
      livenessProbe:
        httpGet: {path: /healthz, {{ $probe }}}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, {{ $probe }}}
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 3
      lifecycle:
        # It goes on serving until the Service has stopped sending it requests.
        preStop: {sleep: {seconds: 5}}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: files, mountPath: /etc/mandat, readOnly: true}
        {{- if $all.ca.secret }}
        - {name: ca, mountPath: /etc/mandat-ca, readOnly: true}
        {{- end }}
        {{- if .values.tlsSecret }}
        - {name: tls, mountPath: /etc/mandat-tls, readOnly: true}
        {{- end }}
        {{- range concat .mounts (default list .values.volumeMounts) }}
        - {{ toJson . }}
        {{- end }}
  # Secrets' files belong to root, and fsGroup may read them: 288 is mode 0440.
  volumes:
    - {name: tmp, emptyDir: {}}
    - name: files
      projected:
        defaultMode: 288
        sources:
          - configMap: {name: {{ include "mandat.name" . }}}
          {{- range .values.secretFiles }}
          - secret: {name: {{ quote . }}}
          {{- end }}
    {{- with $all.ca }}{{ if .secret }}
    - {name: ca, secret: {secretName: {{ quote .secret }}, defaultMode: 288, items: [{key: {{ quote .key }}, path: ca.crt}]}}
    {{- end }}{{ end }}
    {{- with .values.tlsSecret }}
    - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 288}}
    {{- end }}
    {{- with .values.sealing }}{{ if .secret }}
    - {name: sealing, secret: {secretName: {{ quote .secret }}, defaultMode: 288, items: [{key: {{ quote .key }}, path: secret}]}}
    {{- end }}{{ end }}
    {{- range .values.volumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
