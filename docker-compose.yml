# docs/operations.md says how to start this, and what has not been tried.
name: stipend

x-stipend: &stipend
  build: .
  init: true
  restart: unless-stopped
  # Providers' keys, and any variable that stipend.yaml names.
  env_file: [{ path: .env, required: false }]
  environment:
    STIPEND_API_KEY: ${STIPEND_API_KEY:?put an admin key in .env, such as the output of openssl rand -hex 24}
    STIPEND_METRICS_KEY: ${STIPEND_METRICS_KEY:?put a key for Prometheus in .env}
    STIPEND_CONFIG: /etc/stipend/stipend.yaml
    STIPEND_HOST: 0.0.0.0
    PORT: "3000"
    STIPEND_WORKER_PORT: "9464"
    REDIS_URL: redis://redis:6379
    DATABASE_URL: postgres://stipend@postgres:5432/stipend
    GRAFANA_PASSWORD: "" # It is in .env, but is none of Stipend's business.
  volumes: [./deploy/stipend:/etc/stipend:ro]
  networks: [default, store]
  depends_on:
    redis: { condition: service_healthy }
    postgres: { condition: service_healthy }

x-probe: &probe
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 60s

services:
  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    command: >-
      redis-server --appendonly yes --appendfsync always
      --maxmemory ${REDIS_MAXMEMORY:-2gb} --maxmemory-policy noeviction
    volumes: [redis:/data]
    networks: [store]
    healthcheck:
      <<: *probe
      test: redis-cli ping | grep -q PONG

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: stipend
      POSTGRES_DB: stipend
      POSTGRES_HOST_AUTH_METHOD: trust
    shm_size: 256mb
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [store]
    healthcheck:
      <<: *probe
      # Over TCP, because the server that sets up a new volume listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=stipend]

  api:
    <<: *stipend
    command: [api]
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      <<: *probe
      test: [CMD, node, -e, "fetch('http://127.0.0.1:3000/readyz').then((reply) => process.exit(reply.ok ? 0 : 1))"]

  worker:
    <<: *stipend
    command: [worker]
    deploy: { replicas: 2 }
    # A worker waits for its calls in flight, so that none is paid for twice. Keep this above every timeout_seconds.
    stop_grace_period: 11m
    healthcheck:
      <<: *probe
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9464/readyz').then((reply) => process.exit(reply.ok ? 0 : 1))"]

  prometheus:
    image: prom/prometheus:v2.53.0
    restart: unless-stopped
    volumes: [./deploy/prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    secrets: [metrics_key]
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:11.6.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?put a password for Grafana's admin in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/stipend.json
    volumes: [./deploy/grafana:/etc/grafana/provisioning:ro, grafana:/var/lib/grafana]
    ports: ["127.0.0.1:3001:3000"]
    depends_on: [prometheus]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]

secrets:
  metrics_key: { environment: STIPEND_METRICS_KEY }

networks:
  # Redis and PostgreSQL have no password, so only Stipend's own containers can reach them.
  store: { internal: true }

volumes:
  redis:
  postgres:
  prometheus:
  grafana:
