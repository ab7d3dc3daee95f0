# A cluster on one machine. See docs/cluster.md.
name: tracepin

x-passwords:
  postgres: &postgres-password ${POSTGRES_PASSWORD:?set it in .env, as .env.example shows}
  redis: &redis-password ${REDIS_PASSWORD:?set it in .env, as .env.example shows}

x-broker: &broker ${TRACEPIN_EXTERNAL_BROKER:-redis://:${REDIS_PASSWORD}@redis:6379/0}

x-environment: &environment
  TRACEPIN_CONFIG: /etc/tracepin/tracepin.yaml
  TRACEPIN_BROKER: *broker
  TRACEPIN_DATABASE: postgresql://tracepin@postgres:5432/tracepin
  PGPASSWORD: *postgres-password

x-tracepin: &tracepin
  build: .
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s

x-timing: &timing
  interval: 10s
  timeout: 15s
  retries: 3
  start_period: 60s

x-service: &service
  <<: *tracepin
  working_dir: /etc/tracepin # so that a path in the config is found beside it
  volumes: &config
    - type: bind
      source: ${TRACEPIN_CONFIG_DIR:-./compose}
      target: /etc/tracepin
      read_only: true
      bind: {create_host_path: false}
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
  healthcheck:
    <<: *timing
    test:
      - CMD
      - python
      - -c
      # The image has no curl, and urllib would follow a proxy variable.
      - &get |
        import http.client, sys
        connection = http.client.HTTPConnection(sys.argv[1])
        connection.request("GET", sys.argv[2])
        sys.exit(connection.getresponse().status != 200)
      - 127.0.0.1:9100
      - /metrics

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: tracepin
      POSTGRES_DB: tracepin
      POSTGRES_PASSWORD: *postgres-password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *timing
      # Over TCP, since the server that sets up a new volume answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, tracepin]

  redis:
    image: redis:7
    restart: unless-stopped
    command:
      [redis-server, --bind, 0.0.0.0, --port, "6379", --requirepass, *redis-password,
       --maxmemory-policy, noeviction, --appendonly, "yes"]
    environment:
      REDISCLI_AUTH: *redis-password
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"] # for `tracepin trigger` on this machine
    volumes: ["redis:/data"]
    healthcheck:
      <<: *timing
      # redis-cli exits with 0 even when it is refused.
      test: [CMD-SHELL, redis-cli -h 127.0.0.1 -p 6379 ping | grep -q PONG]

  scheduler:
    <<: *service
    command: [scheduler, --metrics-host, 0.0.0.0, --metrics-port, "9100"]
    environment:
      <<: *environment
      TRACEPIN_REDACTION_SECRET: ${TRACEPIN_REDACTION_SECRET:-} # traces are imported here
      TRACEPIN_WEBHOOK_URL: ${TRACEPIN_WEBHOOK_URL:-} # for its checks for drift

  worker:
    <<: *service
    # It ends when any provider's process does, so checking the first one's port is enough.
    command: [worker, --metrics-host, 0.0.0.0, --metrics-port, "9100"]
    env_file: .env # the provider keys
    environment:
      <<: *environment
      FLOWER_PASSWORD: "" # these are also in .env, and none of a worker's business
      TRACEPIN_INGEST_TOKEN: ""
      TRACEPIN_VIEW_TOKEN: ""
    deploy:
      replicas: ${WORKERS:-2}

  server:
    <<: *service
    command: [serve, --host, 0.0.0.0, --port, "4318"]
    environment:
      <<: *environment
      TRACEPIN_BROKER: "" # it only stores
      TRACEPIN_REDACTION_SECRET: ${TRACEPIN_REDACTION_SECRET:-}
      TRACEPIN_INGEST_TOKEN: ${TRACEPIN_INGEST_TOKEN:?set it in .env, as .env.example shows}
      TRACEPIN_VIEW_TOKEN: ${TRACEPIN_VIEW_TOKEN:-}
    ports: ["127.0.0.1:${OTLP_PORT:-4318}:4318"]
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, *get, "127.0.0.1:4318", /healthz]

  flower:
    <<: *tracepin
    command: [flower, --host, 0.0.0.0, --port, "5555"]
    environment:
      TRACEPIN_BROKER: *broker
      FLOWER_BASIC_AUTH: tracepin:${FLOWER_PASSWORD:?set it in .env, as .env.example shows}
    volumes: *config # for the broker's CA
    ports: ["127.0.0.1:${FLOWER_PORT:-5555}:5555"]
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, *get, "127.0.0.1:5555", /healthcheck]

volumes:
  postgres:
  redis:
