/* Memory that the program shares with its enclave, to watch it without making an ECall. */
#ifndef TESTS_BOARD_H
#define TESTS_BOARD_H

enum { KEYS = 8, ITEMS = 32 };
enum gate { GATE_OPEN, GATE_ARMED, GATE_HOLDING };

struct board {
    int gets, sets, names;
    int get_gate, set_gate; /* an armed one holds the next call, once it has read or written */
    int early_gate;         /* and this one holds a set before it writes */
    int overlaps, misuses;
};

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)
#define ADD(place, value) __atomic_add_fetch(&(place), value, __ATOMIC_SEQ_CST)

#endif
