# An authority on Postgres and Redis, with a web server behind a gateway.
# There are no default secrets. Make them, start it, and call the tool as an agent:
#
#   (umask 077; for name in MANDAT_SECRET POSTGRES_PASSWORD REDIS_PASSWORD; do echo "$name=$(openssl rand -hex 32)"; done > .env)
#   docker compose up --build --wait files
#   docker compose run --rm agent call http://files:8471/report.txt
#   docker compose exec authority mandat revoke lead
#
# It is all plain HTTP on private networks. docs/operations.md says what production needs.
name: mandat

x-mandat: &mandat
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  interval: 2s
  timeout: 3s
  retries: 30

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mandat
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as the top of docker-compose.yml shows}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [records]
    healthcheck:
      <<: *health
      # Over TCP: while the image sets up, a server answers on the socket alone.
      test: [CMD, pg_isready, --quiet, --host, 127.0.0.1, --username, mandat]

  redis:
    image: redis:7
    restart: unless-stopped
    # Nothing in it has to survive: the authority refills it.
    command: [redis-server, --save, "", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD:?set it in .env, as the top of docker-compose.yml shows}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    networks: [stops]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  authority:
    <<: *mandat
    restart: unless-stopped
    command: [serve]
    environment:
      MANDAT_DATA: /data
      MANDAT_LISTEN: 0.0.0.0:8470
      MANDAT_URL: http://authority:8470
      MANDAT_POSTGRES: postgres://mandat:${POSTGRES_PASSWORD}@postgres:5432/mandat?sslmode=disable
      MANDAT_REDIS: redis://:${REDIS_PASSWORD}@redis:6379
      MANDAT_SECRET: ${MANDAT_SECRET:?set it in .env, as the top of docker-compose.yml shows}
      MANDAT_ALLOW_HTTP: "true" # for operators' commands in this container
    volumes: ["data:/data"]
    networks: [default, records, stops]
    ports: ["127.0.0.1:8470:8470"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, wget -q -O /dev/null http://127.0.0.1:8470/readyz]

  # Enrols the gateway and a lead, the first time.
  enrol:
    <<: *mandat
    entrypoint: [sh, -ec]
    command:
      - |
        test -e /tool/files.json || mandat verifier add files --audience http://files:8471 --out /tool/files.json
        test -e /agent/lead.json || mandat agent add lead --grant /site/grant.yaml --out /agent/lead.json
    environment:
      MANDAT_DATA: /data
      MANDAT_ALLOW_HTTP: "true"
    volumes: ["data:/data:ro", "tool:/tool", "agent:/agent", "./examples/site:/site:ro"]
    depends_on:
      authority: {condition: service_healthy}

  # The tool knows nothing of Mandat, and only the gateway can reach it.
  site:
    image: busybox:1.37-musl
    restart: unless-stopped
    init: true
    user: "65532:65532"
    read_only: true
    command: [httpd, -f, -p, "8000", -h, /site]
    volumes: ["./examples/site:/site:ro"]
    networks: [upstream]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, wget -q -O /dev/null http://127.0.0.1:8000/report.txt]

  files:
    <<: *mandat
    restart: unless-stopped
    command: [gateway, --http, "http://site:8000"]
    environment:
      MANDAT_CREDENTIAL: /tool/files.json
      MANDAT_LISTEN: 0.0.0.0:8471
      MANDAT_METRICS: 127.0.0.1:9471
      MANDAT_REDIS: redis://:${REDIS_PASSWORD}@redis:6379
      MANDAT_ALLOW_HTTP: "true"
    volumes: ["tool:/tool"]
    networks: [default, stops, upstream]
    ports: ["127.0.0.1:8471:8471"]
    depends_on:
      enrol: {condition: service_completed_successfully}
      site: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, wget -q -O /dev/null http://127.0.0.1:9471/readyz]

  # Not a server: "docker compose run --rm agent COMMAND" acts as the lead.
  agent:
    <<: *mandat
    profiles: [agent]
    working_dir: /agent
    environment:
      MANDAT_CREDENTIAL: /agent/lead.json
      MANDAT_ALLOW_HTTP: "true"
    volumes: ["agent:/agent"]

networks:
  records: {internal: true}
  stops: {internal: true}
  upstream: {internal: true}

volumes:
  postgres:
  data:
  tool:
  agent:
