/* This comes before each file that is analysed. */
#ifdef __cplusplus

/* The SDK's libc++ parses under clang only with its own switches set first. */
#if __has_include(<__sgx>)
#include <__sgx>
#endif

/* Both C++ libraries keep the code of std::string in their binaries, unless told not to. */
#define _LIBCPP_DISABLE_EXTERN_TEMPLATE
#if __has_include(<bits/c++config.h>) && !__has_include(<__config>)
#include <bits/c++config.h>
#undef _GLIBCXX_EXTERN_TEMPLATE
#endif

#endif
