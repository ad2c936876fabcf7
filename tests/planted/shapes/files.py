"""Shapes as a protected file system has them."""

from planted.registry import shape


@shape
def fs_disk_usage(p):
    p.ecall(
        "int $entries(int folder, int most, [out, count=16] uint64_t *inodes)",
        "for (int i = 0; i < most; i++) { inodes[i] = mix(folder + i); } return most;",
    )
    p.ecall("int $mode(uint64_t inode)", "return mix((int)inode) >> 9 & 3 ? 0100644 : 040755;")
    p.ecall("int $blocks(uint64_t inode)", "return mix((int)inode + 1);")
    p.app("""
        static void $run(int n)
        {
            uint64_t inodes[16];
            int left = $entries(fresh(), n + 1, inodes);
            UNROLL while (left--) { // @loop
                if (($mode(inodes[left]) & 0170000) == 0100000) { // @test
                    $blocks(inodes[left]);
                }
                WORK;
            }
        }
    """)
    p.expect("loop", "loop", "mode blocks", formula="1 + n + p", iterates_over="entries.inodes")
    p.expect("branch", "test", "mode blocks")


@shape
def fs_atomic_save(p):
    p.ecall("int $temporary(int folder)", "sink(folder); return mix(folder);")
    p.ecall("void $append(int file, [in, count=4] const int *data)", "sink(file ^ data[3]);")
    p.ecall("int $close(int file)", "sink(file); return mix(file + 1);")
    p.ecall("void $rename(int inode, int name)", "sink(inode ^ name);")
    p.app("""
        HELPER int $finish(int file)
        {
            int trailer[4] = {fresh(), fresh(), fresh(), fresh()};
            $append(file, trailer); // @finish
            return $close(file);
        }

        static void $run(int n)
        {
            int data[4] = {fresh(), fresh(), fresh(), fresh()};
            int file = $temporary(fresh()); // @first
            $append(file, data);
            WORK;
            int inode = $finish(file);
            $rename(inode, fresh());
        }
    """)
    edges = {"append.file": "temporary", "close.file": "temporary", "rename.inode": "close"}
    p.expect("sequence", "first", "temporary append close rename", formula="5", edges=edges)
    p.allow("sequence", "finish", "append close")


@shape
def fs_attributes(p):
    p.state("static int $modes[4], $sizes[4], $reads;")
    p.ecall(
        "int $stat(int inode, [out, count=2] int *attributes)",
        "attributes[0] = $modes[inode - 2] + inode; attributes[1] = $sizes[inode - 2]; return 0;",
    )
    p.ecall("void $chmod(int inode, int mode)", "$modes[inode - 2] = mode;")
    p.ecall("void $truncate(int inode, int size)", "$sizes[inode - 2] = size;")
    p.ecall("void $advise(int inode, int offset)", "$reads += inode ^ (offset & 7);")
    p.app("""
        static void $run(int n)
        {
            int attributes[2], inode = 2 + below(4);
            UNROLL for (int i = 0; i < n + 4; i++) { // @loop
                $stat(2 + below(4), attributes); // @get
            }
            long_work();
            switch (below(3)) {
            case 0: $chmod(inode, fresh()); break;
            case 1: $truncate(inode, fresh()); break;
            default: $advise(inode, fresh());
            }
        }
    """)
    p.expect("loop", "loop", "stat", formula="n")
    p.expect("repeat", "get", "stat", invalidators={"chmod": "key", "truncate": "key"})


@shape
def fs_merkle_path(p):
    p.ocall("void $node(int at, [out] int *hash)", "*hash = fresh();")
    p.ecall(
        "int $verify(int block, int depth)",
        """
        int root = block, sibling;
        for (int at = 1 << depth | (block & ((1 << depth) - 1)); at > 1; at /= 2) {
            $node(at ^ 1, &sibling);
            root = mix(root ^ sibling);
        }
        return root;
        """,
    )
    p.ecall("int $decrypt(int block, int root)", "return mix(block ^ root);")
    p.app("""
        static void $run(int n)
        {
            int block = fresh();
            int root = $verify(block, 4 + n); // @call
            WORK;
            $decrypt(block, root);
        }
    """)
    p.expect("ocall-burst", "call", "node", formula="1 + n", inside="verify")
    p.expect("sequence", "call", "verify decrypt", edges={"decrypt.root": "verify"})
    p.allow("reorder", "call", "node verify")


@shape
def fs_read_link(p):
    p.ecall(
        "int $target(int inode, [out, size=room] char *path, size_t room)",
        """
        int length = 8 + (mix(inode) >> 9) % 40;
        for (int i = 0; i < length; i++) { path[i] = (char)('a' + mix(inode + i) % 26); }
        return length;
        """,
    )
    p.app("""
        static void $run(int n)
        {
            char path[PATH_MAX];
            WORK;
            $target(fresh(), path, sizeof path); // @call
        }
    """)
    p.expect("oversized-buffer", "call", "target", parameter="path")
