"""Finds the lines of hints that would switch more rewrites on, and predicts what each saves."""
