"""Where reports are exported to, and where datasets are pulled from."""
