/* Hides the constructors from dlopen(): the SDK runs them in the first ECall. */
SECTIONS {
    .enclave_init : {
        HIDDEN(sim_constructors = .);
        KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*)))
        KEEP(*(.init_array))
        HIDDEN(sim_constructors_end = .);
    }
} INSERT AFTER .data;
