# `docker compose up`, then open http://localhost:3000. See docs/deploy.md.
name: surefoot

x-surefoot: &surefoot
  build: ..
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: &kafka apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # The demo's stream is endless.
      KAFKA_LOG_RETENTION_HOURS: 6
      KAFKA_LOG_ROLL_HOURS: 1
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 30s
      timeout: 30s
      start_period: 2m

  # Surefoot creates its output topics, but never the one that it reads.
  topic:
    image: *kafka
    entrypoint: /opt/kafka/bin/kafka-topics.sh
    command: --bootstrap-server kafka:19092 --create --if-not-exists --topic surefoot-demo
    depends_on:
      kafka: {condition: service_healthy}

  # Makes a random token at the first start. SUREFOOT_TOKEN, if it is set, is used in its place.
  token:
    <<: *surefoot
    entrypoint:
      - sh
      - -c
      - >-
        umask 077; test -s /data/token.toml ||
        python -c 'import secrets; print(f"token = {secrets.token_hex(32)!r}")' > /data/token.toml
    volumes: [surefoot:/data]

  surefoot:
    <<: *surefoot
    restart: unless-stopped
    command: serve --config /data/token.toml
    environment:
      SUREFOOT_TASK: regression
      SUREFOOT_TARGET: minutes
      SUREFOOT_KAFKA: kafka:19092
      SUREFOOT_TOPIC: surefoot-demo
      SUREFOOT_TOKEN: ${SUREFOOT_TOKEN:-}
    ports: ["127.0.0.1:8000:8000"]
    volumes: [surefoot:/data]
    stop_grace_period: 30s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen("http://127.0.0.1:8000/healthz")
      interval: 10s
      start_period: 5m
    depends_on:
      topic: {condition: service_completed_successfully}
      token: {condition: service_completed_successfully}

  producer:
    <<: *surefoot
    restart: unless-stopped
    command: demo --produce kafka:19092 --ask http://surefoot:8000
    depends_on:
      surefoot: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone who can reach the port may look, and there is no account to log in to.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/drift.json
    volumes:
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  kafka:
  prometheus:
  surefoot:
