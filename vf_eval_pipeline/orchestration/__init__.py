"""Evals as Dagster assets, jobs, schedules and sensors."""
