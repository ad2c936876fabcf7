"""What the functions of libc, of the C++ library and of the SDK do."""
