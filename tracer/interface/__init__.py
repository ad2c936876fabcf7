"""Names the calls between a program and its enclave, and checks that an EDL describes them."""
