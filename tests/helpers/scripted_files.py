"""Scripted traces of an enclave that works on a file, with made-up facts about its host."""

from callfold.suggest.source import Derived, HostFacts, OcallFunction, SourceEffects
from helpers.scripted import Script

EDL = """
enclave {
    trusted {
        public void save(int key);
        public void load([out, size=8] char *record);
        public void enter(void);
    };
    untrusted {
        void note([in, size=size] const char *text, size_t size);
        int say(int number);
        int own_id(void);
        int status(int file, [in, out, size=8] char *info);
        long seek(int file, long offset, int whence) propagate_errno;
        int put(int file, int byte);
        int get(int file, [out, size=8] char *data);
        void poke([user_check] int *target);
        void visit(int key) allow(save);
    };
};
"""
PRINT = OcallFunction(effects="host.c:3: it calls printf")
FILE_CALL = OcallFunction(effects="host.c:5: it uses a descriptor")


def file_script(hints=""):
    return Script(hints, edl=EDL)


def saving(hints="", rounds=30, also=()):
    """Each ECall asks for its id and a file's status, seeks, writes, and leaves a note."""
    script = file_script(hints)
    for n in range(rounds):
        call = script.save(n, takes=5000)
        script.own_id(inside=call, returns=77)
        script.status(3, b"%08d" % n, inside=call)
        script.seek(3, 8 + n, 0, inside=call, returns=8 + n)
        script.put(3, n, inside=call, returns=1)
        script.note(b"saved", 5, inside=call)
        for name in also:
            script.call(name, [n], inside=call, returns=n % 3)
    return script


def sources(script, touches_host="", unused=(), host=None, **functions):
    """Returns facts as if from source. `host` has the reasons that concern the whole host."""
    usual = {
        "own_id": OcallFunction(),
        "status": OcallFunction(overwritten=frozenset(["info"])),
        "note": PRINT,
        "say": PRINT,
    }
    names = [ocall.name for ocall in script.layout.ocalls]
    facts = HostFacts(dict.fromkeys(names, FILE_CALL) | usual | functions, **host or {})
    made = frozenset(call.name for call in script.calls if call.parent)
    ecalls = {"save": Derived(ocalls=made), "load": Derived(), "enter": Derived()}
    return SourceEffects(
        ecalls, host_access=touches_host, unused_results=frozenset(unused), read_host=lambda: facts
    )
