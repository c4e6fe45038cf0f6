# docker compose up cpu, or docker compose up cuda. The log shows the token.
x-app: &app
  ports: ["8501:8501"]
  volumes:
    - data:/data
    - ${HCEP_IMAGES:-./assets/examples}:/images:ro
  environment:
    - HCEP_TOKEN
  init: true
  shm_size: 2gb
  restart: unless-stopped

services:
  cpu:
    <<: *app
    profiles: [cpu]
    build: .
  cuda:
    <<: *app
    profiles: [cuda]
    build:
      context: .
      args: {TORCH: ""}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

volumes:
  data:
