# Values for Dagster's Helm chart. We have not run this on a cluster.
dagster-user-deployments:
  deployments:
    - name: evals
      # Your image: the project as its working directory, with vf-eval-pipeline, dagster-postgres and dagster-k8s.
      image: { repository: your-registry/evals, tag: latest, pullPolicy: Always }
      dagsterApiGrpcArgs: ["--module-name", "vf_eval_pipeline.definitions", "--attribute", "defs"]
      port: 3030
      includeConfigInLaunchedRuns: { enabled: true }
      envSecrets:
        - name: vf-eval # VF_EVAL_STORE, the store's and the models' keys, and VF_EVAL_ALERT_WEBHOOK_URL.

runLauncher:
  type: K8sRunLauncher

dagsterDaemon:
  runMonitoring: { enabled: true, pollIntervalSeconds: 10 }
  runRetries: { enabled: true, maxRetries: 3, retryOnAssetOrOpFailure: false }

telemetry:
  enabled: false
