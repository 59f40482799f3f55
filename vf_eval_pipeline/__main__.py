from vf_eval_pipeline.cli import main

main()
