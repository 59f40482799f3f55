"""Reports as files: JSON, JUnit, Markdown and HTML."""
