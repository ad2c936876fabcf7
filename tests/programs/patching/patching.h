#include <stdint.h>

typedef uint64_t account_t;
