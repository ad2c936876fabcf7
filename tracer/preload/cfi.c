/* Reads the .eh_frame of a loaded object, without allocating or making a system call. */
#include "cfi.h"

#include <string.h>

enum { MAX_REMEMBERED = 2 };
/* How .eh_frame_hdr encodes its count and its table, as every linker writes them. */
enum { COUNT_ENCODING = 0x03, TABLE_ENCODING = 0x3b };
enum { OP_DEREF = 0x06, OP_BREG0 = 0x70 };

enum instruction {
    NOP = 0x00,
    ADVANCE_LOC1 = 0x02,
    ADVANCE_LOC2,
    ADVANCE_LOC4,
    OFFSET_EXTENDED,
    RESTORE_EXTENDED,
    UNDEFINED,
    SAME_VALUE,
    REGISTER,
    REMEMBER_STATE,
    RESTORE_STATE,
    DEF_CFA,
    DEF_CFA_REGISTER,
    DEF_CFA_OFFSET,
    DEF_CFA_EXPRESSION,
    EXPRESSION,
    OFFSET_EXTENDED_SF,
    DEF_CFA_SF,
    DEF_CFA_OFFSET_SF,
    GNU_ARGS_SIZE = 0x2e,
    /* These three have an operand in their low six bits. */
    ADVANCE_LOC = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0,
    LOW_BITS = 0x3f,
};

/* A position in a block of bytes. Reads past the block's end give zeroes. */
struct cursor {
    const uint8_t *at, *end;
};

static uint64_t read_unsigned(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size && cursor->at < cursor->end; i++) {
        value |= (uint64_t)*cursor->at++ << 8 * i;
    }
    return value;
}

static int64_t read_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = read_unsigned(cursor, 1);
        value |= (byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < 64);
    bool is_negative = is_signed && byte & 0x40 && shift < 64;
    return (int64_t)(is_negative ? value | UINT64_MAX << shift : value);
}

/* Reads a DW_EH_PE-encoded number, without adding the base that it may be relative to. */
static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding)
{
    switch (encoding & 0x07) {
    case 1:
        return (uint64_t)read_leb128(cursor, encoding & 0x08);
    case 2:
        return read_unsigned(cursor, 2);
    case 3:
        return read_unsigned(cursor, 4);
    default:
        return read_unsigned(cursor, 8);
    }
}

/* Skips the next `size` bytes, and returns a cursor over just those bytes. */
static struct cursor read_block(struct cursor *cursor, uint64_t size)
{
    const uint8_t *start = cursor->at;
    cursor->at = size < (uint64_t)(cursor->end - start) ? start + size : cursor->end;
    return (struct cursor){start, cursor->at};
}

static struct cursor read_entry(const uint8_t *entry)
{
    uint32_t size;
    memcpy(&size, entry, sizeof size);
    return (struct cursor){entry + sizeof size, entry + sizeof size + size};
}

/* A common information entry: what the entries (FDEs) of many functions share. */
struct cie {
    uint64_t code_factor;
    int64_t data_factor;
    uint8_t address_encoding;
    bool has_augmentation, is_signal_frame;
    struct cursor instructions;
};

static struct cie read_cie(const uint8_t *entry)
{
    struct cursor cursor = read_entry(entry);
    read_block(&cursor, 4 + 1); /* its id and version */
    const char *letters = (const char *)cursor.at;
    while (read_unsigned(&cursor, 1)) {
    }
    struct cie cie = {.has_augmentation = *letters == 'z'};
    cie.code_factor = (uint64_t)read_leb128(&cursor, false);
    cie.data_factor = read_leb128(&cursor, true);
    read_leb128(&cursor, false); /* which register is the return address */
    struct cursor data =
        read_block(&cursor, cie.has_augmentation ? read_leb128(&cursor, false) : 0);
    for (; *letters; letters++) {
        if (*letters == 'R') {
            cie.address_encoding = (uint8_t)read_unsigned(&data, 1);
        } else if (*letters == 'P') {
            read_encoded(&data, (uint8_t)read_unsigned(&data, 1));
        } else if (*letters == 'L') {
            read_unsigned(&data, 1);
        }
        cie.is_signal_frame |= *letters == 'S';
    }
    cie.instructions = cursor;
    return cie;
}

static struct cfi_rule rule(enum cfi_kind kind, int64_t base, int64_t offset)
{
    bool fits = base >= 0 && base <= CFI_CFA && offset == (int32_t)offset;
    return (struct cfi_rule){fits ? kind : CFI_UNKNOWN, (uint8_t)base, (int32_t)offset};
}

/* Reads a DWARF expression. Only a register plus an offset, with at most one load, is supported,
 * which is all that signal frames and realigned stacks need. */
static struct cfi_rule read_expression(struct cursor *cursor, enum cfi_kind kind)
{
    struct cursor code = read_block(cursor, (uint64_t)read_leb128(cursor, false));
    int64_t base = (int64_t)read_unsigned(&code, 1) - OP_BREG0, offset = read_leb128(&code, true);
    if (kind == CFI_SUM && code.at < code.end && *code.at == OP_DEREF) {
        code.at++;
        kind = CFI_LOAD;
    }
    return rule(code.at == code.end && base < CFI_RIP ? kind : CFI_UNKNOWN, base, offset);
}

/* The state of the interpreter that runs CFI instructions. */
struct machine {
    struct cie cie;
    struct cursor code;
    uint64_t location; /* the offset in the function that the instructions have reached */
    struct cfi_row *row, initial, remembered[MAX_REMEMBERED];
    unsigned n_remembered;
};

/* Sets the rule of register `number`. Returns false if the instruction is of another kind. */
static bool set_register(struct machine *machine, enum instruction instruction, uint64_t number)
{
    struct cursor *code = &machine->code;
    struct cfi_rule ignored, *target = &ignored, initial = {0};
    if (number < CFI_REGISTERS) {
        target = &machine->row->registers[number];
        initial = machine->initial.registers[number];
    }
    switch (instruction) {
    case OFFSET:
    case OFFSET_EXTENDED:
    case OFFSET_EXTENDED_SF: {
        int64_t factored = read_leb128(code, instruction == OFFSET_EXTENDED_SF);
        *target = rule(CFI_LOAD, CFI_CFA, factored * machine->cie.data_factor);
        return true;
    }
    case RESTORE:
    case RESTORE_EXTENDED:
        *target = initial;
        return true;
    case UNDEFINED:
    case SAME_VALUE:
        *target = rule(instruction == UNDEFINED ? CFI_NONE : CFI_SAME, 0, 0);
        return true;
    case REGISTER:
        *target = rule(CFI_SUM, read_leb128(code, false), 0);
        return true;
    case EXPRESSION:
        *target = read_expression(code, CFI_LOAD);
        return true;
    default:
        return false;
    }
}

static int64_t read_cfa_offset(struct machine *machine, bool is_factored)
{
    return read_leb128(&machine->code, is_factored) * (is_factored ? machine->cie.data_factor : 1);
}

/* Runs one instruction. Returns false if it is not supported. */
static bool execute(struct machine *machine, uint8_t byte)
{
    struct cursor *code = &machine->code;
    struct cfi_row *row = machine->row;
    enum instruction instruction = byte > LOW_BITS ? byte & ~LOW_BITS : byte;
    switch (instruction) {
    case NOP:
        return true;
    case GNU_ARGS_SIZE:
        read_leb128(code, false);
        return true;
    case ADVANCE_LOC:
        machine->location += (byte & LOW_BITS) * machine->cie.code_factor;
        return true;
    case ADVANCE_LOC1:
    case ADVANCE_LOC2:
    case ADVANCE_LOC4:
        machine->location +=
            read_unsigned(code, 1U << (instruction - ADVANCE_LOC1)) * machine->cie.code_factor;
        return true;
    case DEF_CFA:
    case DEF_CFA_SF: {
        int64_t base = read_leb128(code, false);
        row->cfa = rule(CFI_SUM, base, read_cfa_offset(machine, instruction == DEF_CFA_SF));
        return true;
    }
    case DEF_CFA_REGISTER:
        row->cfa = rule(CFI_SUM, read_leb128(code, false), row->cfa.offset);
        return true;
    case DEF_CFA_OFFSET:
    case DEF_CFA_OFFSET_SF:
        row->cfa = rule(row->cfa.kind, row->cfa.base,
                        read_cfa_offset(machine, instruction == DEF_CFA_OFFSET_SF));
        return true;
    case DEF_CFA_EXPRESSION:
        row->cfa = read_expression(code, CFI_SUM);
        return true;
    case REMEMBER_STATE:
        if (machine->n_remembered == MAX_REMEMBERED) {
            return false;
        }
        machine->remembered[machine->n_remembered++] = *row;
        return true;
    case RESTORE_STATE:
        if (!machine->n_remembered) {
            return false;
        }
        *row = machine->remembered[--machine->n_remembered];
        return true;
    case OFFSET:
    case RESTORE:
        return set_register(machine, instruction, byte & LOW_BITS);
    default:
        return set_register(machine, instruction, (uint64_t)read_leb128(code, false));
    }
}

static void run_to(struct machine *machine, struct cursor code, uint64_t location)
{
    machine->code = code;
    while (machine->code.at < code.end && machine->location <= location) {
        if (!execute(machine, *machine->code.at++)) {
            machine->row->cfa.kind = CFI_UNKNOWN;
            return;
        }
    }
}

/* Computes the rules at the offset `location` in the entry's function. Returns false if the
 * function ends before that offset. */
static bool read_fde(const uint8_t *entry, uint64_t location, struct cfi_row *row)
{
    struct cursor cursor = read_entry(entry);
    const uint8_t *cie = cursor.at;
    cie -= read_unsigned(&cursor, 4);
    struct machine machine = {.cie = read_cie(cie), .row = row};
    /* the function's start, which the caller knows */
    read_encoded(&cursor, machine.cie.address_encoding);
    if (location >= read_encoded(&cursor, machine.cie.address_encoding)) {
        return false;
    }
    read_block(&cursor, machine.cie.has_augmentation ? read_leb128(&cursor, false) : 0);
    *row =
        (struct cfi_row){.cfa.kind = CFI_UNKNOWN, .is_signal_frame = machine.cie.is_signal_frame};
    run_to(&machine, machine.cie.instructions, UINT64_MAX);
    machine.initial = *row;
    run_to(&machine, cursor, location);
    return true;
}

bool cfi_find(const uint8_t *header, uintptr_t address, struct cfi_row *row)
{
    if (!header || header[0] != 1 || header[2] != COUNT_ENCODING || header[3] != TABLE_ENCODING) {
        return false;
    }
    struct cursor cursor = {header + 4, header + 4 + sizeof(uint64_t) + sizeof(uint32_t)};
    read_encoded(&cursor, header[1]); /* where .eh_frame begins */
    size_t low = 0, high = read_unsigned(&cursor, sizeof(uint32_t));
    const struct {
        int32_t start, entry; /* both relative to the header */
    } *table = (const void *)cursor.at;
    int64_t wanted = (int64_t)(address - (uintptr_t)header);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (table[middle].start <= wanted) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low && read_fde(header + table[low - 1].entry, wanted - table[low - 1].start, row);
}
