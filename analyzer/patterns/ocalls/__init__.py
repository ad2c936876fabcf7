"""The patterns of OCalls, and the advice that goes with them."""
