# A secured server:
#   ./run package && docker compose -f deploy/compose.yaml up --build -d
#   docker compose -f deploy/compose.yaml exec outfeed cat /data/admin-token
# With `--profile prometheus` before `up`, also a Prometheus that scrapes it.

name: outfeed

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  outfeed:
    <<: *confined
    image: outfeed:0.1.0
    build:
      context: ../dist
      dockerfile: ../deploy/Dockerfile
    ports: ["7411:7411", "7412:7412"]
    volumes: ["data:/data"]
    restart: unless-stopped
    stop_grace_period: 1m

  prometheus-setup:
    <<: *confined
    profiles: [prometheus]
    image: outfeed:0.1.0
    pull_policy: never
    entrypoint: [/opt/outfeed/share/outfeed/deploy/prepare-prometheus.sh, /data, /prometheus]
    environment:
      OUTFEED_SERVER: outfeed:7411
    volumes: ["data:/data:ro", "prometheus-settings:/prometheus"]
    depends_on: [outfeed]

  prometheus:
    <<: *confined
    profiles: [prometheus]
    image: prom/prometheus:v3.5.0
    # It has no sign-in of its own, so it shows every user of the machine the runs' names and latest values.
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus-data:/prometheus
      # Without nocopy, Docker would fill the new volume with the image's files, and give it to the image's user.
      - {type: volume, source: prometheus-settings, target: /etc/prometheus, read_only: true, volume: {nocopy: true}}
    restart: unless-stopped
    depends_on:
      prometheus-setup:
        condition: service_completed_successfully

volumes:
  data:
  prometheus-data:
  prometheus-settings:
