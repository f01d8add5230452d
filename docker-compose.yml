# `docker compose up` runs one server. `--profile cluster` runs replicas, a worker and a distributed
# index instead: see docs/cluster.md.

x-server: &server
  SHAPESEEK_API_KEY: ${SHAPESEEK_API_KEY:?set it to a long random key}
  SHAPESEEK_DATABASE_URL: postgresql://shapeseek@database/shapeseek
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it to a long random password}

x-s3: &s3
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_ACCESS_KEY_ID: shapeseek
  AWS_SECRET_ACCESS_KEY: &s3-key ${S3_SECRET_KEY:-}

x-postgres: &postgres
  environment:
    POSTGRES_USER: shapeseek
    POSTGRES_PASSWORD: *password
  shm_size: 1gb  # parallel queries and index builds need more than Docker's 64 MB
  healthcheck:
    test: [CMD, pg_isready, --host=127.0.0.1, --username=shapeseek]
    interval: 2s
    retries: 30
  restart: unless-stopped

x-index-node: &index-node
  <<: *postgres
  image: pgvector/pgvector:0.8.1-pg18
  profiles: [cluster]
  command: [postgres, -c, shared_buffers=1GB]

x-cluster: &cluster
  <<: [*server, *s3]
  SHAPESEEK_JOBS: "false"
  SHAPESEEK_FILES_URL: s3://shapeseek
  SHAPESEEK_INDEX_URL: postgresql://shapeseek@coordinator/shapeseek

x-member: &member
  build: .
  profiles: [cluster]
  environment: *cluster
  depends_on:
    add-shards:
      condition: service_completed_successfully
    bucket:
      condition: service_completed_successfully
  restart: unless-stopped

services:
  shapeseek:
    build: .
    profiles: ["", single]  # the empty name stands for "no profile chosen"
    environment: *server
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - files:/data
    depends_on:
      database:
        condition: service_healthy
    restart: unless-stopped

  database:
    <<: *postgres
    image: postgres:18
    volumes:
      - database:/var/lib/postgresql

  replica-1:
    <<: *member
    ports:
      - 127.0.0.1:8000:8000

  replica-2:
    <<: *member
    ports:
      - 127.0.0.1:8001:8000

  worker:
    <<: *member
    command: [shapeseek, worker]
    healthcheck:
      disable: true

  coordinator:
    <<: *index-node
    volumes:
      - coordinator:/var/lib/postgresql

  shard-1:
    <<: *index-node
    volumes:
      - shard-1:/var/lib/postgresql

  shard-2:
    <<: *index-node
    volumes:
      - shard-2:/var/lib/postgresql

  add-shards:  # adding a shard again changes nothing
    build: .
    profiles: [cluster]
    environment: *cluster
    command:
      - sh
      - -ec
      - for host in shard-1 shard-2; do shapeseek index add-shard "postgresql://shapeseek@$$host/shapeseek"; done
    depends_on:
      database: &healthy
        condition: service_healthy
      coordinator: *healthy
      shard-1: *healthy
      shard-2: *healthy

  s3:
    image: chrislusf/seaweedfs:4.18
    profiles: [cluster]
    # Only S3 asks for a key, so the other parts listen on the container's own loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *s3
    depends_on:
      s3-key:
        condition: service_completed_successfully
    volumes:
      - s3:/data
    restart: unless-stopped

  bucket:
    build: .
    profiles: [cluster]
    environment:
      <<: *s3
      AWS_MAX_ATTEMPTS: "10"  # while SeaweedFS starts
    command:
      - python
      - -c
      - import boto3; s3 = boto3.client("s3"); s3.list_buckets()["Buckets"] or s3.create_bucket(Bucket="shapeseek")
    depends_on: [s3]

  # With an empty key, S3 would be open to all. Compose cannot require a variable in one profile
  # alone, so this service checks it.
  s3-key:
    build: .
    profiles: [cluster]
    environment:
      S3_SECRET_KEY: *s3-key
    command: [sh, -c, ': "$${S3_SECRET_KEY:?set it to a long random key}"']

volumes:
  files:
  database:
  coordinator:
  shard-1:
  shard-2:
  s3:
