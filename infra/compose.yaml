# A nightly screening service. Every secret must be set, and the only ports are two dashboards on loopback.
name: slideseek

x-slideseek: &slideseek
  image: slideseek
  build: {context: .., dockerfile: infra/Dockerfile}
  restart: unless-stopped

x-postgres: &postgres
  image: postgres:17
  restart: unless-stopped
  environment:
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one of letters and digits}
  healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres], interval: 5s, retries: 30}

x-ray: &ray
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?make one with openssl rand -hex 32}

services:
  prefect-db:
    <<: *postgres
    volumes: [prefect-db:/var/lib/postgresql/data]

  mlflow-db:
    <<: *postgres
    volumes: [mlflow-db:/var/lib/postgresql/data]

  prefect:
    <<: *slideseek
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://postgres:${POSTGRES_PASSWORD}@prefect-db/postgres
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_AUTH:?set it to USER:PASSWORD}
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
    ports: ["127.0.0.1:4200:4200"]
    healthcheck: {test: [CMD, wget, -qO-, "http://127.0.0.1:4200/api/health"], interval: 5s, retries: 30}
    depends_on: {prefect-db: {condition: service_healthy}}

  mlflow:
    <<: *slideseek
    command: mlflow server --host 0.0.0.0 --artifacts-destination /state/artifacts --allowed-hosts mlflow:5000,127.0.0.1:5000,localhost:5000
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql://postgres:${POSTGRES_PASSWORD}@mlflow-db/postgres
    ports: ["127.0.0.1:5000:5000"]
    volumes: [mlflow:/state]
    depends_on: {mlflow-db: {condition: service_healthy}}

  # The driver must be on a Ray node, so the head and the schedule share a container.
  head:
    <<: *slideseek
    command:
      - sh
      - -c
      - >-
        ray start --head --include-dashboard=false &&
        exec slideseek schedule --cron "$$CRON" screen /slides --out /results --config /config.yaml
    environment:
      <<: *ray
      CRON: ${CRON:-0 22 * * *}
      RAY_ADDRESS: head:6379
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: ${PREFECT_AUTH}
      MLFLOW_TRACKING_URI: http://mlflow:5000
      SLIDESEEK_API_KEY: ${SLIDESEEK_API_KEY:-}
    shm_size: 4gb
    volumes:
      - ${SLIDES:?the folder of slides}:/slides:ro
      - ${RESULTS:?the folder for results}:/results
      - ${CONFIG:?the screening config file}:/config.yaml:ro
      - state:/state
    depends_on: {prefect: {condition: service_healthy}, mlflow: {condition: service_started}}

  worker:
    <<: *slideseek
    command: ray start --block --address head:6379
    environment: *ray
    shm_size: 4gb
    volumes: ["${SLIDES}:/slides:ro", "state:/state"]
    depends_on: [head]

volumes: {prefect-db: {}, mlflow-db: {}, mlflow: {}, state: {}}
