/* DWARF call frame information (CFI) says, for each instruction, where the caller's registers
 * are. */
#ifndef CALLFOLD_CFI_H
#define CALLFOLD_CFI_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* These are DWARF's register numbers. CFI_RIP stands for the return address. */
enum { CFI_RBP = 6, CFI_RSP = 7, CFI_RIP = 16, CFI_REGISTERS };
enum { CFI_CFA = CFI_REGISTERS }; /* a rule's base may also be the stack pointer before the call */

enum cfi_kind {
    CFI_SAME,    /* the function has not changed the register */
    CFI_UNKNOWN, /* the value is lost, or its rule is not supported */
    CFI_NONE,    /* for the return address: this is the outermost frame */
    CFI_SUM,     /* the value is `base` + `offset` */
    CFI_LOAD,    /* the value is stored at `base` + `offset` */
};

struct cfi_rule {
    uint8_t kind, base;
    int32_t offset;
};

struct cfi_row {
    struct cfi_rule cfa, registers[CFI_REGISTERS];
    bool is_signal_frame; /* the next frame was interrupted by a signal, and made no call */
};

/* Finds the rules that hold at an address, and returns false if there are none. `header` is an
 * object's .eh_frame_hdr, or NULL. */
bool cfi_find(const uint8_t *header, uintptr_t address, struct cfi_row *row);

#pragma GCC visibility pop

#endif
