#ifndef HOTCALL_PAUSE_H
#define HOTCALL_PAUSE_H

/* Gives up the core, for longer as `*times` grows. It keeps errno, and cannot be cancelled. */
void hotcall_pause(unsigned *times);

#endif
