# Dagster on many machines: PostgreSQL keeps the history, and Celery workers take runs from Redis.
# Copy this file into DAGSTER_HOME on each machine. docs/cluster.md says how each part starts.
telemetry:
  enabled: false
nux:
  enabled: false

storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL

run_launcher:
  module: vf_eval_pipeline.orchestration.celery
  class: WatchfulCeleryRunLauncher
  config:
    broker:
      env: DAGSTER_REDIS_URL
    backend:
      env: DAGSTER_REDIS_URL
    default_queue: dagster

run_queue:
  max_concurrent_runs: 32
  dequeue_interval_seconds: 1

# A run whose worker is gone is marked as failed, and its retry continues from the store.
run_monitoring:
  enabled: true
  poll_interval_seconds: 10
  start_timeout_seconds: 21600 # A run counts as starting while it waits for a free worker.
run_retries:
  enabled: true
  max_retries: 3
  retry_on_asset_or_op_failure: false # A spent budget or a wrong key would only fail again.
