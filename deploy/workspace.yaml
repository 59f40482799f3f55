# The project is at the same path on each machine. Set it here.
load_from:
  - python_module:
      module_name: vf_eval_pipeline.definitions
      attribute: defs
      location_name: evals
      working_directory: /srv/evals
