"""Calls the proxies themselves, and functions of the module, through ctypes."""

import ctypes
import sys

library, enclave, rounds = sys.argv[1:]
module = ctypes.CDLL(library)
module.module_open.restype = ctypes.c_ulong
eid = ctypes.c_ulong(module.module_open(enclave.encode()))
value = ctypes.c_int()
for key in range(int(rounds)):
    module.get(eid, ctypes.byref(value), key % 4)
    module.module_put(4 + key % 60, key)
module.module_weigh_all(100)
