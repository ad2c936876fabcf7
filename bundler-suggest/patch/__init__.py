"""From a plan to a diff for the program's source."""
