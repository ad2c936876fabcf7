"""Threads. Their state is disjoint or the host orders them, so no schedule changes the output."""

from differential.features.processes import ecalls_at_exit
from differential.features.scenes import isolated_part
from differential.generator import state
from differential.generator.block import Block
from differential.generator.part import Part
from differential.generator.text import code, function, indented
from differential.registry import context, ecall_twist, ending, interlude, part_twist, setting


def _thread_function(part, name, statements):
    """It gets a number as `lane`, and its `sum` is what joining it gives."""
    body = ["uint64_t lane = (uintptr_t)given, sum = lane;", *statements, "return (void *)sum;"]
    part.host_code.append(function(f"static void *{name}(void *given)", body))


def _start(block, name, lane=0):
    thread = block.program.fresh("thread")
    start = "pthread_t $thread;\nrequire(!pthread_create(&$thread, NULL, $name, (void *)$lane));"
    block.add(start, thread=thread, name=name, lane=lane)
    return thread


def _join(block, thread):
    join = """
        void *${thread}_sum;
        require(!pthread_join($thread, &${thread}_sum));
        sum = mix(sum, (uintptr_t)${thread}_sum);
    """
    block.add(join, thread=thread)


def _run_beside(part, name, lane=0):
    _join(part.after, _start(part.before, name, lane))
    part.threads += 1


@part_twist(0.1)
def background_threads(part):
    for number in range(part.random.randint(1, 2)):
        other = isolated_part(part.program, f"background_{number}")
        _thread_function(part, f"in_{other.name}", [f"sum = mix(sum, {other.run});"])
        _run_beside(part, f"in_{other.name}")


@part_twist(0.1)
def threads_share_ecalls(part):
    """Each thread has a key of its own, and all add to a total that only a host lock protects."""
    enclave, random = part.enclave, part.random
    lanes = [enclave.add_state(random, state.exact_array)]
    total = enclave.add_state(random, state.scalar).name
    add = enclave.add_written("void add_to_total(uint64_t amount)", f"{total} += amount;")
    ecalls = [enclave.add_random(random, role, lanes) for role in ("setter", "getter", "getter")]

    block = Block(Part(part.program, "lanes", is_isolated=True))
    with block.loop("input_rounds * 4") as loop:
        loop.key_mask = 1
        for ecall in [*ecalls, random.choice(ecalls)]:
            loop.call(ecall, key="lane")
        loop.add("pthread_mutex_lock(&total_lock);")
        loop.call(add)
        loop.add("pthread_mutex_unlock(&total_lock);")
    part.host("static pthread_mutex_t total_lock = PTHREAD_MUTEX_INITIALIZER;")
    _thread_function(part, "in_lane", block.lines)
    for lane in range(random.randint(2, 3)):
        _run_beside(part, "in_lane", lane)


@part_twist(0.06)
def published_version(part):
    """Once the host has published a version, no thread may get an older one from the enclave."""
    enclave = part.enclave
    enclave.declarations.append("static uint64_t version;")
    store = "__atomic_store_n(&version, next, __ATOMIC_SEQ_CST);"
    set_version = enclave.add_written("void set_version(uint64_t next)", store)
    load = "return __atomic_load_n(&version, __ATOMIC_SEQ_CST);"
    enclave.add_written("uint64_t get_version(void)", load)
    part.host("static uint64_t published;")
    part.before.call(set_version, next="0")
    part.before.add("published = 0;")
    writer = """
        for (uint64_t i = 0; i < input_rounds * 4; i++) {
            if (set_version(eid, published + 1) != SGX_SUCCESS) break;
            __atomic_fetch_add(&published, 1, __ATOMIC_SEQ_CST);
        }
    """
    reader = """
        for (uint64_t i = 0; i < input_rounds * 16; i++) {
            uint64_t least = __atomic_load_n(&published, __ATOMIC_SEQ_CST), seen = 0;
            sum += get_version(eid, &seen) == SGX_SUCCESS && seen < least;
        }
    """
    for name, body in (("write_versions", writer), ("read_versions", reader)):
        _thread_function(part, name, [code(body)])
        _run_beside(part, name)


@interlude(0.1)
def server_waits_in_ocall(block):
    """An ECall on another thread answers requests from the state that this part writes."""
    part = block.part
    places = [place for each in part.states for place in each.places]
    part.enclave.add_written(
        "void serve(void)",
        """
        int asked = -1;
        while (next_request(&asked) == SGX_SUCCESS && asked >= 0) {
            uint64_t value = asked;
            for (int key = 0; key < 256; key++) {
        $reads
            }
            send_reply(value);
        }
        """,
        reads=indented([indented(f"value = mix(value, {place});" for place in places)]),
    )
    part.host("""
        static int requests[2], replies[2];

        static uint64_t ask_server(int request)
        {
            uint64_t reply = 0;
            require(write(requests[1], &request, sizeof request) > 0);
            require(read(replies[0], &reply, sizeof reply) >= 0);
            return reply;
        }
    """)
    body = "int request;\nreturn read(requests[0], &request, sizeof request) > 0 ? request : -1;"
    part.ocall("int next_request(void)", body)
    part.ocall("void send_reply(uint64_t reply)", "require(write(replies[1], &reply, 8) > 0);")
    # Closing the pipe frees the host if the ECall fails, as in a child that lost its enclave.
    _thread_function(part, "run_server", ["sum += serve(eid);", "close(replies[1]);"])
    part.before.add("require(!pipe(requests) && !pipe(replies));")
    part.after.add("close(requests[1]);")
    _run_beside(part, "run_server")
    part.before.add("sum = mix(sum, ask_server(0));")
    part.after.add("close(requests[0]);\nclose(replies[0]);")
    block.call(part.ecall("setter"))
    block.add(f"sum = mix(sum, ask_server({block.index}));")


@ecall_twist(0.05)
def thread_local_state(part, ecall):
    part.enclave.declarations.append("static __thread uint64_t thread_total;")
    is_getter = ecall.role == "getter"
    ecall.checks.append("value += thread_total;" if is_getter else "thread_total += value;")
    ecall.hints.clear()


@context(0.08)
def on_another_thread(block, part):
    _thread_function(block.part, "take_a_turn", [f"sum = mix(sum, {part.run});"])
    for _ in range(2):
        _join(block, _start(block, "take_a_turn"))
        block.add(f"sum = mix(sum, {part.run});")


@ending(0.08)
def main_ends_by_pthread_exit(block):
    """The process then ends with its last thread."""
    last = isolated_part(block.program, "last_thread")
    _thread_function(block.part, "outlive_main", [f'show("last", {last.run});'])
    thread = _start(block, "outlive_main")
    block.add(
        f"if ({block.program.switch('main_leaves', may_be_traced=False)}) pthread_exit(NULL);"
    )
    _join(block, thread)


@ending(0.05)
def exit_handler_on_the_last_thread(block):
    """That thread has made no ECall before, and glibc no longer counts it."""
    ecalls_at_exit(block)
    _thread_function(block.part, "wait_for_main", ["pthread_join((pthread_t)lane, NULL);"])
    block.add(f"if ({block.program.switch('main_leaves', may_be_traced=False)}) {{")
    _start(block, "wait_for_main", "pthread_self()")
    block.add("pthread_exit(NULL);\n}")


@setting(0.25)
def no_spare_tcs(program):
    program.has_spare_tcs = False
