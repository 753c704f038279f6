# The lead of docker-compose.yml may read the report, but not this file.
tier: read
tools:
  files/GET:
    args:
      path: {one_of: [/report.txt]}
