# docs/kubernetes.md leads through an installation. The chart makes no Secret, and takes
# no secret as a value: each "secret" below is the name of a Secret that exists.

# Required: an image with mandat on its PATH, as the Dockerfile builds it, with a tag or a digest.
image: ""
imagePullPolicy: ""
imagePullSecrets: []
# Where the platform picks these, as OpenShift does, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

# Accept an authority's URL that begins with http://. Whoever can change that traffic can pose as the authority.
allowHTTP: false
# PEM certificates to trust beside the system's.
ca: {secret: "", key: ca.crt}
# A Redis URL. Stops then travel through it too, and a gateway's replicas share used proofs there.
redis: {secret: "", key: url}

authority:
  enabled: true
  replicas: 2
  # The URL that every credential records. By default it is the Service's.
  url: ""
  # Required: the database's URL.
  postgres: {secret: "", key: url}
  # Required: the secret that seals the signing keys, in a Secret or else from a command in the image.
  sealing: {secret: "", key: secret, command: ""}
  # The text of serve's --config and --policy files.
  config: ""
  policy: ""

  # From here on, both parts have the same keys.
  # How long a start may take. The first authority of a new release migrates the database before it answers.
  startupSeconds: 300
  service: {type: ClusterIP, annotations: {}}
  # With a host, an Ingress sends all of it to the Service.
  ingress: {host: "", className: "", tlsSecret: "", annotations: {}}
  # A Secret of the type kubernetes.io/tls, to serve TLS with.
  tlsSecret: ""
  # More files by name, and Secrets whose keys become files. All lie beside config, in /etc/mandat.
  files: {}
  secretFiles: []
  # More variables: any flag's, such as MANDAT_RETENTION, and OTEL_*.
  env: []
  envFrom: []
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  serviceAccountName: ""
  automountServiceAccountToken: false
  podAnnotations: {}
  podLabels: {}
  initContainers: []
  sidecars: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

gateway:
  # Its credentials come from a running authority, so it starts switched off.
  enabled: false
  # More than one needs redis.
  replicas: 1
  # Required: the text of the gateway's --config file.
  config: ""
  # The volume on which decisions wait to be shipped. Each server may fill 256 MiB. An upgrade cannot change it.
  spool: {size: 1Gi, storageClassName: ""}

  startupSeconds: 60
  service: {type: ClusterIP, annotations: {}}
  ingress: {host: "", className: "", tlsSecret: "", annotations: {}}
  tlsSecret: ""
  files: {}
  # Required: the Secrets with the credentials that config names.
  secretFiles: []
  env: []
  envFrom: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  serviceAccountName: ""
  automountServiceAccountToken: false
  podAnnotations: {}
  podLabels: {}
  initContainers: []
  sidecars: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
