"""What /proc shows of a traced process."""
