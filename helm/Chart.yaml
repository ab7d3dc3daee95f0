apiVersion: v2
name: tracepin
description: tracepin's scheduler and workers, on your own Postgres and Redis.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
