"""Studio's server. `pages` shows, `api` answers programs, and `editing` reads and writes eval files.

What they share is at this level: the project, its settings, who is calling, and errors as responses.
"""
