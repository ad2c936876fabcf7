"""What the host's source says about each OCall, and about the host as a whole."""
