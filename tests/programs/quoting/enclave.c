#include "quoting_t.h"

int get_quote(int kind)
{
    static int serial;
    return 100 * kind + ++serial;
}
