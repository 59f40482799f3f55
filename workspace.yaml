# The evals in this folder, as a Dagster code location.
load_from:
  - python_module:
      module_name: vf_eval_pipeline.definitions
      attribute: defs
      location_name: evals
      working_directory: .
