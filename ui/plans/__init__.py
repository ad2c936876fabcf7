"""What the commands that take a plan share, and what they print."""
