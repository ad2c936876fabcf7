/* Includes the whole interface of the HotCall runtime, which hotcall_runtime.h describes.
 *
 * A program may have a hotcall.h of its own in a folder that is searched after this one, and then
 * gets its own. So no other header of the runtime, and no generated file, includes this one. */
#if __has_include_next("hotcall.h")
#pragma GCC system_header
#include_next "hotcall.h"
#else
#include "hotcall_runtime.h"
#include "hotcall_short_name.h"
#endif
