"""Starting runs and following them, as child processes or in Dagster."""
