"""The data that the views show, and the child processes that compute it."""
