"""Chooses the OCalls to post, to answer ahead, to chain and to make hot."""
