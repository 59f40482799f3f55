"""The eval API: its routes, the documents that they answer with, and their description."""
