"""Reads from recorded values how calls depend on one another."""
