"""Calling out: the transport rule, the HTTP client, retries and rate limits."""
