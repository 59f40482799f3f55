"""The eval API and Studio's pages."""
