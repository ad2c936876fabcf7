"""What is known of each call: from the source, from the hints and from the trace."""
