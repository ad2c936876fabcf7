"""SQL that gives the frozen trace of format 1 working sets and exits, as a recorder writes them."""

MIB = 1 << 20

# Enclave 1 grows to 120 MiB, and then enclave 2 joins it with 30 MiB in huge pages.
WITH_MEMORY = f"""
ALTER TABLE exits ADD page_faults INTEGER;
ALTER TABLE exits ADD preemptions INTEGER;
INSERT INTO exits VALUES (1, 7, 5, 2), (2, 1, 0, 1);
CREATE TABLE working_sets (enclave, pid, start, duration, touched_bytes, huge_bytes);
INSERT INTO enclaves (id, path) VALUES (2, '/e/<b>[bold].so');
INSERT INTO working_sets VALUES
    (1, 7, 0, 100000000, {10 * MIB}, 0), (1, 7, 100000000, 100000000, {120 * MIB}, 0),
    (1, 7, 200000000, 100000000, {100 * MIB}, 0), (2, 7, 200000000, 100000000, {30 * MIB}, 1);
INSERT INTO meta VALUES ('working_set_window_ns', 100000000), ('exits_counted', 1);
"""
