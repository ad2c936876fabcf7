/* A patched program takes its channel from the environment. This makes the choice part of the
 * variant, however it is started. */
#include <config.h>

#include <stdlib.h>

#include "util.h"

#ifndef ROUTE
#define ROUTE "ordinary"
#endif

OVS_CONSTRUCTOR(choose_route)
{
    setenv("HOTCALL_ROUTE", ROUTE, 1);
}
