"""The screens that open in front of the views."""
