"""Eval files as data: finding them, reading what they declare, and changing their source."""
