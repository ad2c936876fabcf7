"""Reads and drafts hints: what the user knows about an interface and its EDL cannot say."""
