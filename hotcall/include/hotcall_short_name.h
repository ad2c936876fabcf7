/* Defines HOTCALL, the short name of HOTCALL_ECALL, unless the program has a macro of that name.
 *
 * A program may also test `#ifdef HOTCALL` and expect it to be false. So the headers that a patch
 * adds never include this one. It needs no include guard. */
#ifndef HOTCALL
#define HOTCALL(function, ...) ((void)HOTCALL_ID_##function, HOTCALL_ADD_##function(__VA_ARGS__))
#endif
