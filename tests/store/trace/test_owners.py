"""Whose code a frame is, for layouts of a system that the other tests cannot build."""

import pytest

from callfold.store import Frame
from callfold.store.trace.frame_owners import ModuleOwners
from callfold.store.trace.stacks import Owner

USER, LIBRARY, INTERPRETER, CALLFOLD = Owner


def owner(frame, module="/srv/app", *others):
    return ModuleOwners(module, [frame, *others]).of(frame)


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        ("/lib64/libc-2.28.so", LIBRARY),
        ("/usr/lib/libstdc++.so.6.0.30", LIBRARY),
        ("/usr/lib/libofproto-3.1.so.0", USER),
        ("/usr/lib/libcrypto.so.3", USER),
        ("/srv/python-gateway", USER),
        ("/usr/bin/python3.13t", INTERPRETER),
        ("/opt/jdk/lib/server/libjvm.so", INTERPRETER),
        ("", INTERPRETER),
        ("/opt/callfold/libhotcall_gate.so", CALLFOLD),
    ],
)
def test_a_module_decides_for_all_its_frames(module, expected):
    assert owner(Frame("f", "/src/f.c", 1), module) is expected


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("/opt/rh/gcc-toolset-13/root/usr/include/c++/13/bits/stl_algo.h", LIBRARY),
        ("/usr/lib/llvm-19/include/c++/v1/__algorithm/for_each.h", LIBRARY),
        (
            "/home/me/.rustup/toolchains/stable/lib/rustlib/src/rust/library/core/src/ops.rs",
            LIBRARY,
        ),
        ("/home/me/app/include/table.h", USER),
        ("/home/me/app/runtime/proc.go", USER),
        ("/home/me/hotcall/app.c", USER),
        ("/home/me/app/hotcall/include/hotcall/hotcall_inline.h", CALLFOLD),
    ],
)
def test_a_file_decides_whatever_the_function_is_called(file, expected):
    assert owner(Frame("std::for_each", file, 1)) is expected


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("main::{lambda(int)#1} std::for_each<int*, main::{lambda(int)#1}>(int*, int*)", LIBRARY),
        ("std::function<int (int)>::operator()(int) const", LIBRARY),
        ("std::vector<int> collect<int, std::string>(std::string const&)", USER),
        ("core::Engine::run()", USER),
    ],
)
def test_without_a_file_the_functions_own_namespace_decides(function, expected):
    assert owner(Frame(function)) is expected


def test_a_program_called_node_is_an_interpreter_only_if_it_runs_v8():
    assert owner(Frame("main"), "/usr/bin/node") is USER
    assert owner(Frame("main"), "/usr/bin/node", Frame("v8::internal::Invoke()")) is INTERPRETER


def test_core_is_a_library_only_in_rust():
    assert owner(Frame("core::slice::sort"), "/srv/app", Frame("std::rt::lang_start")) is LIBRARY


def test_gos_library_is_wherever_its_runtime_is():
    runtime = Frame("runtime.main", "/nix/store/go/share/go/src/runtime/proc.go", 1)
    frames = [
        Frame("sort.Slice", f"{root}/sort/slice.go", 1)
        for root in ("/nix/store/go/share/go/src", "/app")
    ]
    assert [owner(frame, "/srv/app", runtime) for frame in frames] == [LIBRARY, USER]
