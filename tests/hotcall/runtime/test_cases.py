"""Runs each case of the C programs in tests/programs/runtime, whose names say what they show."""

import re

import pytest

from helpers.support import PROGRAMS

SOURCE = PROGRAMS / "runtime"
PASSED = "passed\n"


def each_case(name):
    cases = re.findall(r"CASE\((\w+)\)", (SOURCE / name).read_text())
    return pytest.mark.parametrize("case", cases)


def each_route(*routes):
    return pytest.mark.parametrize("route", routes)


@each_case("macros.c")
@each_route("ordinary", "dedicated")
def test_macros(run_case, route, case):
    assert run_case(SOURCE / "macros.c", route, case) == PASSED


@each_case("macros.c")
def test_macros_in_cxx(run_case, case):
    assert run_case(SOURCE / "macros.cpp", "hot", case) == PASSED


@each_case("security.c")
@each_route("ordinary", "dedicated")
def test_security(run_case, route, case):
    assert run_case(SOURCE / "security.c", route, case) == PASSED


@each_case("threads.c")
@each_route("ordinary", "hot", "dedicated")
def test_threads(run_case, route, case):
    assert run_case(SOURCE / "threads.c", route, case) == PASSED


@each_case("caches.c")
def test_caches(run_case, case):
    assert run_case(SOURCE / "caches.c", "hot", case) == PASSED
