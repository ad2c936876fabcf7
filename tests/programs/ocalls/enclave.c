/* Makes OCalls in each of the ways in which folding them could go wrong. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ocalls_t.h"

enum { FROM_START = 0, FROM_HERE = 1, HUGE_BYTES = 100000 };

static long turn;
static unsigned char plenty[HUGE_BYTES];

static void await_turn(long wanted)
{
    while (__atomic_load_n(&turn, __ATOMIC_ACQUIRE) != wanted) {
        __builtin_ia32_pause();
    }
}

static void pass_turn(void)
{
    __atomic_fetch_add(&turn, 1, __ATOMIC_RELEASE);
}

static void say_lines(long n)
{
    char text[] = "line";
    for (long i = 0; i < n; i++) {
        text[0] = (char)('a' + i % 26);
        say(text, i);
    }
}

static long size_of_file(const char *path)
{
    struct status status = {0};
    int result = 0;
    file_status(&result, path, &status);
    return result ? -errno : status.size;
}

static long put_at(long offset, int whence, const char *text)
{
    long result = 0;
    seek(&result, offset, whence);
    if (result >= 0) {
        put(&result, text);
    }
    return result < 0 ? -errno : result;
}

static void write_records(long n)
{
    for (long i = 0; i < n; i++) {
        say("put", put_at(n - i, FROM_START, "ab"));
        say("skipped and put", put_at(1, FROM_HERE, "c"));
        tick();
        say("size", size_of_file("data"));
    }
}

/* Each OCall must see the errno that the one before it left, and the first sees the program's. */
static long pass_errno(long number)
{
    int first = 0, second = 0, third = 0, fourth = 0;
    long offset = 0;
    get_errno(&first);
    set_errno((int)number + 1);
    swap_errno(&second, (int)number + 2);
    long seen = errno;
    long missing = size_of_file("missing");
    get_errno(&third);
    set_errno((int)number + 3);
    seek(&offset, 0, FROM_START);
    swap_errno(&fourth, (int)number + 4);
    set_errno((int)number + 5);
    return (first != number) | (second != number + 1) << 1 | (seen != number + 2) << 2 |
           (missing != -ENOENT) << 3 | (third != ENOENT) << 4 | (fourth != number + 3) << 5;
}

static long swap_errnos(long number)
{
    long wrong = 0;
    for (int i = 0, before = 0; i < 20; i++) {
        swap_errno(&before, (int)number + i + 1);
        wrong += before != number + i || errno != number + i + 1;
    }
    return wrong;
}

/* The last OCall is answered ahead at the exit of the one before it, and fails. */
static long keep_errno(long number)
{
    int result = 0;
    swap_errno(&result, (int)number);
    resize_now(&result, 0);
    long kept = errno;
    size_of_file("missing");
    return kept;
}

static void take_turns(long lane)
{
    for (long i = lane; i < 8L * N_LANES; i += N_LANES) {
        await_turn(i);
        say("turn", i);
        pass_turn();
    }
}

static long recurse(long depth)
{
    volatile char frame[512];
    frame[0] = (char)depth;
    return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

/* The faults are in assembly, so that no sanitizer reports them first. */
static long crash(enum play how)
{
    say_lines(3);
    if (how == ABORT) {
        abort();
    } else if (how == TRAP) {
        __builtin_trap();
    } else if (how == BREAK) {
        __asm__ volatile("int3");
    } else if (how == FAULT) {
        __asm__ volatile("movb $0, 8");
    } else if (how == DIVIDE) {
        __asm__ volatile("xor %%ecx, %%ecx; div %%ecx" : : : "eax", "ecx", "edx", "cc");
    } else {
        return recurse(0);
    }
    say("survived", 0);
    return 0;
}

static void say_for_ever(void)
{
    say("last words", 0);
    wake_host();
    await_turn(-1);
}

/* The sizes make the posts straddle the end of the queue at many places. */
static void flood(long n)
{
    for (long i = 0; i < n; i++) {
        size_t size = i % 100 == 99 ? HUGE_BYTES : (size_t)(i * 389 % 7001);
        memset(plenty, (int)i, size);
        dump("flood", plenty + i % 8 * (size < HUGE_BYTES), size, NULL, 0);
    }
}

static void dump_odd_buffers(void)
{
    static const int numbers[] = {1, -2, 3};
    dump(NULL, NULL, 0, NULL, 0);
    dump("", "x", 0, numbers, 0);
    dump("null with a size", NULL, 9, NULL, 3);
    dump("1234567", "12345678", 8, numbers, 3);
    dump("12345678", "123456789abcdefgh", 17, numbers, 1);
}

/* The second buffer is too large to post, which shows only once the first has been copied. */
static void dump_secret(void)
{
    memset(plenty, SECRET_BYTE, SECRET_BYTES);
    dump("fits", plenty, SECRET_BYTES, NULL, 0);
    dump("does not fit", plenty, SECRET_BYTES, (const int *)(const void *)plenty, HUGE_BYTES / 4);
}

static void visit_between_posts(void)
{
    int answer = 0;
    say("before", 0);
    visit();
    is_child(&answer);
    say("after", answer);
}

static long ask(long number)
{
    struct wide wide = {0};
    char text[11] = "";
    widen(&wide, (double)number, text, sizeof text);
    say(text, (long)(wide.half * 2) + (long)(wide.third * 3 + 0.5L) + wide.letter);
    return 0;
}

static long ask_around_post(long size)
{
    long before = size_of_file("data");
    if (size) {
        resize(size);
    }
    return 1000 * before + size_of_file("data");
}

/* Another thread resizes the file between the two questions, while this one stays inside. */
static long ask_around_thread(long is_awaited)
{
    long before = size_of_file("data");
    if (is_awaited) {
        pass_turn();
        await_turn(3 * is_awaited);
    }
    return 1000 * before + size_of_file("data");
}

static void resize_for_other(long round)
{
    int result = 0;
    pass_turn();
    await_turn(3 * round - 1);
    if (round % 2) {
        resize(round);
    } else {
        resize_now(&result, round);
    }
    pass_turn();
}

static void ask_for_missing(long fill)
{
    struct status missing, present;
    int result = 0;
    memset(&missing, (int)fill, sizeof missing);
    memset(&present, (int)fill, sizeof present);
    file_status(&result, "missing", &missing);
    file_status(&result, "data", &present);
    dump("missing", &missing, sizeof missing, NULL, 0);
    dump("present", &present, sizeof present, NULL, 0);
}

long play(enum play which, long n)
{
    long result = 0;
    switch (which) {
    case SAY:
        say_lines(n);
        break;
    case WRITE_RECORDS:
        write_records(n);
        break;
    case PASS_ERRNO:
        return pass_errno(n);
    case SWAP_ERRNO:
        return swap_errnos(n);
    case KEEP_ERRNO:
        return keep_errno(n);
    case TAKE_TURNS:
        take_turns(n);
        break;
    case SAY_FOR_EVER:
        say_for_ever();
        break;
    case ASK_IF_STOPPABLE:
        say_if_stoppable();
        say_for_ever();
        break;
    case FLOOD:
        flood(n);
        break;
    case DUMP_ODD_BUFFERS:
        dump_odd_buffers();
        break;
    case DUMP_SECRET:
        dump_secret();
        break;
    case VISIT:
        visit_between_posts();
        break;
    case LEAVE:
        say("before", 0);
        leave((int)n);
        say("too late", 0);
        break;
    case ASK:
        return ask(n);
    case ASK_AROUND_POST:
        return ask_around_post(n);
    case ASK_AROUND_THREAD:
        return ask_around_thread(n);
    case RESIZE_FOR_OTHER:
        resize_for_other(n);
        break;
    case ASK_FOR_MISSING:
        ask_for_missing(n);
        break;
    case SEEK_AND_PUT:
        return put_at(n, FROM_START, "x");
    case SEEK_ALONE:
        seek(&result, n, FROM_START);
        break;
    default:
        return crash(which);
    }
    return result;
}

void inner(void)
{
    int answer = 0;
    is_child(&answer);
    say("inner", answer);
}

void await_flag(int *flag)
{
    say("waiting", 0);
    wake_host();
    while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE)) {
        __builtin_ia32_pause();
    }
    say("done waiting", 0);
}
