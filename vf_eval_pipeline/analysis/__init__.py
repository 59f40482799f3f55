"""Summaries, statistics and comparisons."""
