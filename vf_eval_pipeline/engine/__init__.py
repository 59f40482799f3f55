"""Carries a request to its verdict. The command, `run_eval`, Dagster and Studio all go through here.

`request` says what is asked, `command` holds what its runs share, and `evaluation` takes one run through its steps.
"""
