"""Writers that the source shows to be safe on some of their paths only."""

from differential.registry import interlude


@interlude(0.08)
def update_if_changed(block):
    """It returns 0 if nothing was to be changed, and may still write then, for a rare argument."""
    part, random = block.part, block.random
    body = """
        uint8_t key = which & 1;
        (void)key;
        $aside
        if ($place == wanted) return 0;
        $place = wanted;
        return 1;
    """
    settle = part.enclave.add_written(
        "int settle(uint8_t which, uint8_t wanted)",
        body,
        place=random.choice(part.states[0].places),
        aside=random.choice(["", f"if (which > 200) {random.choice(part.states[0].places)} += 1;"]),
    )
    which = f"{block.program.switch('settles_aside')} ? 201 : {block.index} & 1"
    for _ in range(4):
        block.call(settle, which=which, wanted=f"{block.index} / 8 & 63")


@interlude(0.06)
def failure_for_a_pointer(block):
    """It can abort only if it is given a name, and the traced input gives none."""
    part = block.part
    part.enclave.add_written(
        "void rename_row(uint8_t key, [user_check] const char *name)",
        "if (name && !name[0]) abort();\n$place += name ? name[0] & 7 : key & 1;",
        place=block.random.choice(part.states[0].places),
    )
    part.called.add("rename_row")
    block.add(
        'check(rename_row(eid, $index, $switch && $index / 2 == 3 ? "$name" : NULL));',
        index=block.index,
        switch=block.program.switch("names_a_row"),
        name=block.random.choice(["", "row"]),
    )


@interlude(0.08)
def rows_on_the_heap(block):
    """The index into an allocated array is a key, unless the writer may stray from its row."""
    part, enclave = block.part, block.part.enclave
    enclave.declarations.append("static struct heap_row { int count, limit; } *heap_rows;")
    create = enclave.add_written(
        "int create_rows(int n)", "return !!(heap_rows = calloc(n, sizeof *heap_rows));"
    )
    stray = block.random.choice(["", "(heap_rows + row)[1].count++;", "heap_rows[0].count++;"])
    # A second enclave may get these calls, and has no rows.
    body = "if (!heap_rows) return;\nheap_rows[row].count++;\nif (row > 3) { $stray }"
    bump = enclave.add_written("void bump_row(uint8_t row)", body, stray=stray)
    body = "return heap_rows ? heap_rows[row].count : -1;"
    read = enclave.add_written("int row_count(uint8_t row)", body)
    part.before.call(create, n="16")
    block.call(bump, row=f"{block.program.switch('bumps_far')} ? 4 : 1")
    for row in ("0", "5", "1"):
        block.call(read, row=row)
