"""The command line, its reports and exports, and the full-screen apps."""
