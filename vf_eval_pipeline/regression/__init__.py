"""Whether a run is worse than its history, and which of several models is best. It reads, writes and calls nothing.

A run is counted into a `Tally`. Earlier tallies fold into a `Reference`. A `Decision` holds one against the other,
asks for follow-up calls, and gives a `Comparison`. `baseline` has the two simpler rules for a pair of reports.
"""
