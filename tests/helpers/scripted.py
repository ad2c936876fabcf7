"""Traces written call by call, with made-up times, so that no test of them depends on a clock."""

import struct
import tempfile
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import tomlkit

from callfold.analyzer import analyze
from callfold.edl import apply_hints, lay_out, read_edl
from callfold.edl.hints.hints import parse_hints
from callfold.store import Call, Enclave, Function, Stack, Thread, Trace, read_plan
from callfold.suggest import suggest
from callfold.tables import TomlTable

EDL = """
enclave {
    trusted {
        public uint64_t create(int value);
        public void destroy(uint64_t item);
        public int collect([out, count=room] uint64_t *items, size_t room);
        public int is_hidden(uint64_t item);
        public uint64_t cookie(uint64_t item);
        public void name([out, size=room] char *text, size_t room, uint64_t item);
        public uint64_t find(int value);
        public int get(int key);
        public void set(uint8_t slot, int value);
        public int poke(int key);
        public int receive([out, size=8] char *data);
        public int why(int status);
        public void fill([user_check] int *target);
        public void absorb([in, size=size] const char *data, size_t size);
        public void weigh([in, size=size] const int *words, size_t size);
        public void enter(void);
    };
    untrusted {
        void note(int value) allow(set);
        void sgx_thread_wait_untrusted_event_ocall(int self);
    };
};
"""


@cache
def layout(edl=EDL):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "scripted.edl").write_text(edl)
        return lay_out(read_edl(path))


class Script:
    """`script.get(3, returns=7)` records a call. A list or bytes is what it left in a buffer."""

    def __init__(self, hints="", *, has_runtime=True, edl=EDL):
        parsed = parse_hints(TomlTable(tomlkit.parse(hints).unwrap(), "hints"), layout(edl))
        self.layout = apply_hints(layout(edl), parsed)
        runtime = len(self.layout.ecalls) - 1 if has_runtime else None
        self.enclave = Enclave(
            1, "scripted.so", "", "", "scripted", 0, runtime, self.layout, parsed
        )
        self.functions = {
            call.name: Function(self.enclave, kind, number, call.name, call)
            for kind, side in (("ecall", self.layout.ecalls), ("ocall", self.layout.ocalls))
            for number, call in enumerate(side)
        }
        self.calls, self.now = [], 0
        self.threads, self.stack = [Thread(n, 1, n, f"thread {n}") for n in (1, 2)], Stack()

    def __getattr__(self, name):
        if name not in self.functions:
            raise AttributeError(name)
        return lambda *arguments, **options: self.call(name, arguments, **options)

    def wait(self, microseconds):
        self.now += 1000 * microseconds

    def call(self, name, arguments, returns=0, inside=None, takes=1000, thread=0, status=0):
        function = self.functions[name]
        struct_, buffers = bytearray(max(function.signature.size, 1)), b""
        values = list(zip(function.signature.parameters, arguments, strict=True))
        for index, (parameter, value) in enumerate(values):
            if parameter.buffer and isinstance(value, list | bytes):
                if parameter.buffer.inward and parameter.buffer.outward:
                    buffers += _record(index, value, after=False)
                buffers += _record(index, value, after=parameter.buffer.outward)
                values[index] = parameter, 0x1000
        for field, value in [*values, (function.signature.result, returns)]:
            if field:
                bits = value % (1 << 8 * field.size)
                struct_[field.offset : field.offset + field.size] = bits.to_bytes(
                    field.size, "little"
                )
        start = inside.start + 1 + len(inside.children) if inside else self.now
        fields = (start, 1 if inside else takes, status, False, bytes(struct_), buffers, inside)
        call = Call(len(self.calls) + 1, self.threads[thread], function, self.stack, *fields)
        if inside:
            inside.children.append(call)
        else:
            self.now += takes + 200
        self.calls.append(call)
        return call

    @property
    def trace(self):
        calls = sorted(self.calls, key=lambda call: call.start)
        return Trace([], 0, 0, True, [self.enclave], calls, {})

    def plan(self, *suggestions):
        """Each is the TOML of a suggestion, without its id. No pointer has the role identity."""
        lines = ["version = 1", f'interface = "{self.layout.digest}"']
        lines += [f"[[suggestion]]\nid = {n}\n{text}" for n, text in enumerate(suggestions, 1)]
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "plan.toml").write_text("\n".join(lines))
            return replace(read_plan(path, [self.layout]), identities=frozenset())

    def advice(self, source=None):
        return suggest(analyze(self.trace), source and (lambda _: source))


def _record(index, value, *, after):
    data = value if isinstance(value, bytes) else struct.pack(f"<{len(value)}Q", *value)
    used = data.rstrip(b"\0")
    head = struct.pack("<HBBIQQQ", index, after, 1, 0, len(data), len(used), zlib.crc32(used))
    return head + used.ljust(-(-len(used) // 8) * 8, b"\0")
