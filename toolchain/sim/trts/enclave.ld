/* Hides the enclave's constructors and destructors from dlopen(), dlclose() and exit(), because
 * they must run only once, however many processes share the enclave. Constructors and destructors
 * with a priority below 100 are left alone: they are a sanitizer's, which each process needs for
 * itself. */
SECTIONS {
    .enclave_init : {
        HIDDEN(sim_constructors = .);
        KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*[1-9]??*)))
        KEEP(*(.init_array))
        HIDDEN(sim_constructors_end = .);
    }
    .enclave_fini : {
        HIDDEN(sim_destructors = .);
        KEEP(*(SORT_BY_INIT_PRIORITY(.fini_array.*[1-9]??*)))
        KEEP(*(.fini_array))
        HIDDEN(sim_destructors_end = .);
    }
} INSERT AFTER .data;
