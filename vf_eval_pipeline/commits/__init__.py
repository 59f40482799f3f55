"""Calls the agent of another commit, for `--against` and `bisect`.

`repository` asks git, `agent` stands for that agent in this process, and `worker` runs it in a process of its own.
"""
