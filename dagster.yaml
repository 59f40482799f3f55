# Dagster's settings for this folder. `vf-eval ui` and `dagster dev` both read them, and share one history.
telemetry:
  enabled: false
nux:
  enabled: false
storage:
  sqlite:
    base_dir: .veryfront/dagster/history
local_artifact_storage:
  module: dagster.core.storage.root
  class: LocalArtifactStorage
  config:
    base_dir: .veryfront/dagster/artifacts
compute_logs:
  module: dagster.core.storage.local_compute_log_manager
  class: LocalComputeLogManager
  config:
    base_dir: .veryfront/dagster/logs
run_queue:
  max_concurrent_runs: 4
