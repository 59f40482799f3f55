"""What a target or a judge really used, as digests: its code and values, and the files and variables that it read.

Outputs are only mixed, and judgements only kept, while none of that has changed.
"""
