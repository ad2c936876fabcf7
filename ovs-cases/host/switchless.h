/* Sends every ECall through the hot channel. The build makes each proxy's name a macro for
 * SWITCHLESS_CALL, and has this included ahead of callfold's own files. */
#ifndef SWITCHLESS_H
#define SWITCHLESS_H

#include <config.h>

#include "flowtable_hotcall_u.h"

extern struct hotcall *switchless_runtime;

#define SWITCHLESS_CALL(function, eid, ...) HOTCALL_NOW(switchless_runtime, function, __VA_ARGS__)

#endif
