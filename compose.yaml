# The whole platform on one host. Run `scripts/new-secrets --servers .` first; docs/guides/deploy.md has the rest.
name: superagent

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-platform: &platform
  <<: *confined
  image: superagent:0.1.0
  pull_policy: never
  env_file: secrets.env
  environment:
    SUPERAGENT_PUBLIC_URL: ${SUPERAGENT_PUBLIC_URL:-http://localhost:8000}
    SUPERAGENT_STORAGE_URL: "" # one host needs no bucket
  volumes: [data:/data]
  tmpfs: [/tmp]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_started}

x-health-file: &health-file
  test: find /tmp/health -newermt '-15 seconds' | grep -q .
  start_period: 1m

x-executor: &executor
  <<: *confined
  image: ${TOOLCHAIN_IMAGE:-python:3.13-trixie}
  user: "10001:10001"
  entrypoint:
    - sh
    - -c
    - >-
      exec python3 /opt/superagent/executor.pyz serve --pod --name="$$(hostname)" --host="$$(hostname -i | cut -d' ' -f1)"
      --port=8100 --url=http://web:8000 --gateway=gateway:8200 --root=/var/tmp --scratch=/tmp --scratch=/dev/shm
  environment:
    SUPERAGENT_EXECUTOR_TOKEN: ${SUPERAGENT_EXECUTOR_TOKEN:?pass --env-file secrets.env}
  volumes: [program:/opt/superagent:ro, /var/tmp] # each gets its own /var/tmp, on disk and open to any user
  tmpfs: ["/tmp:exec"]
  mem_limit: 4g
  pids_limit: 2048
  depends_on:
    program: {condition: service_completed_successfully}

# Each executor has a network of its own, which it shares only with the Workers and the gateway.
x-executors: &executors {executor-1: {}, executor-2: {}, executor-3: {}, executor-4: {}, executor-5: {}, executor-6: {}}
x-closed: &closed
  internal: true
  driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"} # or the host's own services would be in reach

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: superagent
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?pass --env-file secrets.env}
    volumes: [postgres:/var/lib/postgresql]
    healthcheck: {test: pg_isready --host 127.0.0.1 --username superagent, interval: 2s, retries: 60}
  redis:
    image: valkey/valkey:8
    restart: unless-stopped
    command: [valkey-server, --save, "", --requirepass, "${REDIS_PASSWORD:?pass --env-file secrets.env}"]

  migrate:
    <<: *platform
    restart: "no"
    command: [migrate]
    env_file: [secrets.env, admin.env]
    depends_on:
      postgres: {condition: service_healthy}
  program:
    image: superagent:0.1.0
    pull_policy: never
    command: [machine, file, /opt/superagent/executor.pyz]
    network_mode: none
    volumes: [program:/opt/superagent]

  web:
    <<: *platform
    command: [web, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    networks: [default, outside]
  worker-code:
    <<: *platform
    command: [worker, --queues, "work.code,work.research", --health-file, /tmp/health]
    healthcheck: *health-file
    networks: {<<: *executors, default: {}}
  worker-control:
    <<: *platform
    command: [worker, --queues, "route,deliver,watchdog", --listen, --health-file, /tmp/health]
    healthcheck: *health-file
    networks: {<<: *executors, default: {}}
  beat:
    <<: *platform
    command: [beat, --health-file, /tmp/health]
    healthcheck: *health-file
  flower:
    <<: *platform
    command: [flower, --host, 0.0.0.0, --port, "5555"]

  executor-1: {<<: *executor, networks: [executor-1]}
  executor-2: {<<: *executor, networks: [executor-2]}
  executor-3: {<<: *executor, networks: [executor-3]}
  executor-4: {<<: *executor, networks: [executor-4]}
  executor-5: {<<: *executor, networks: [executor-5]}
  executor-6: {<<: *executor, networks: [executor-6]}
  gateway:
    <<: *confined
    image: superagent:0.1.0
    pull_policy: never
    command: [gateway, --host, 0.0.0.0, --port, "8200"]
    environment:
      SUPERAGENT_EXECUTOR_TOKEN: ${SUPERAGENT_EXECUTOR_TOKEN:?pass --env-file secrets.env}
      HTTP_PROXY: ${HTTP_PROXY:-}
      HTTPS_PROXY: ${HTTPS_PROXY:-}
      NO_PROXY: ${NO_PROXY:-}
    networks: {<<: *executors, outside: {}}

networks:
  executor-1: *closed
  executor-2: *closed
  executor-3: *closed
  executor-4: *closed
  executor-5: *closed
  executor-6: *closed
  outside: {}

volumes:
  data:
  postgres:
  program:
