"""The steps of a run, as plain functions: load, execute, score, summarize, compare, export.

The command line, `run_eval` and the Dagster assets all call these, and so store the same rows.
"""
