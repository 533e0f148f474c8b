# Hopline as a shared service. docs/deployment.md says how to set the three secrets.
name: hopline

x-s3: &s3
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: hopline
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set S3_SECRET in .env}

x-queue: &queue
  HOPLINE_STORE: s3://hopline/store
  HOPLINE_DATABASE: postgresql://hopline@postgres:5432/hopline
  PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}

x-service: &service
  restart: unless-stopped
  init: true

# `api` builds the image, and the others only use it.
x-hopline: &hopline
  <<: *service
  image: hopline:local
  pull_policy: never
  networks: [default, private]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-timing: &timing
  interval: 10s
  timeout: 10s
  start_period: 60s

services:
  api:
    <<: *hopline
    build: .
    command: [hopline, serve, --no-worker, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: [*s3, *queue]
      HOPLINE_TOKEN: ${HOPLINE_TOKEN:?set HOPLINE_TOKEN in .env}
      HOPLINE_READ_TOKEN: ${HOPLINE_READ_TOKEN:-}
      HOPLINE_S3_PREFIX: s3://hopline/inputs
    volumes: &data ["${HOPLINE_DATA:-./data}:/data:ro"]
    ports: ["${HOPLINE_PUBLISH:-127.0.0.1:8000}:8000"]
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  worker:
    <<: *hopline
    command: [hopline, worker, --scheduler, "tcp://scheduler:8786"]
    environment:
      <<: [*s3, *queue]
      # For a job's process and for each Dask worker, which here share one machine.
      HOPLINE_MEMORY: ${HOPLINE_MEMORY:-2GiB}
    volumes: *data
    stop_grace_period: 30s
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
      scheduler: {condition: service_healthy}
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, "import os, psycopg; psycopg.connect(os.environ['HOPLINE_DATABASE'])"]

  # A scheduler runs any code that reaches its port, so never publish this one.
  scheduler:
    <<: *hopline
    networks: [private]
    command:
      [dask, scheduler, --host, 0.0.0.0, --port, "8786", --no-dashboard,
       --dashboard-address, "127.0.0.1:8787"]
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/health')"]

  # Dask counts mapped pages as memory, so its limit is off. Hopline plans its own.
  dask-worker:
    <<: *hopline
    command:
      [dask, worker, "tcp://scheduler:8786", --no-nanny, --memory-limit, "0", --no-dashboard,
       --dashboard-address, "127.0.0.1:8790"]
    environment: *s3
    deploy:
      replicas: ${DASK_WORKERS:-2}
    depends_on:
      scheduler: {condition: service_healthy}
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8790/health')"]

  postgres:
    <<: *service
    image: postgres:17
    networks: [private]
    environment:
      POSTGRES_USER: hopline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes: ["queue:/var/lib/postgresql/data"]
    healthcheck:
      <<: *timing
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, hopline]

  # Two ports listen beyond the container: 8333 for S3, which asks for the key, and 18333 for
  # gRPC, which doesn't and can't be turned off. So never publish it, or use the host's network.
  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    networks: [private]
    command:
      [server, -s3, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3.ip.bind=0.0.0.0,
       -s3.port=8333, -s3.port.iceberg=0, -master.telemetry=false,
       -master.volumeSizeLimitMB=1024, -volume.max=0]
    environment: *s3
    volumes: ["objects:/data"]
    healthcheck:
      <<: *timing
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  # Creates the bucket if it is missing, and exits.
  bucket:
    <<: *hopline
    restart: on-failure
    command:
      - python
      - -c
      - |
        from pyarrow.fs import S3FileSystem
        s3 = S3FileSystem(endpoint_override="http://s3:8333", allow_bucket_creation=True)
        s3.create_dir("hopline")
    environment: *s3
    depends_on:
      s3: {condition: service_healthy}

networks:
  private:
    internal: true

volumes:
  queue:
  objects:
