/* Passes the traced processes' pairing queries on to the recorder, and its answers back. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "collector.h"

/* Prints a module's path in hexadecimal, since a path may hold any byte. The leading "x" keeps an
 * empty path from vanishing. */
static void print_module(uint32_t module)
{
    const char *path = module < MAX_MODULES ? session->modules[module].path : "";
    putchar(' ');
    putchar('x');
    for (size_t i = 0; i < PATH_MAX && path[i]; i++) {
        printf("%02x", (unsigned char)path[i]);
    }
}

void recorder_forward_queries(void)
{
    for (uint32_t i = 0; i < session->n_pairings && i < MAX_PAIRINGS; i++) {
        struct pairing *pairing = &session->pairings[i];
        if (pairing->state == PAIRING_ASKED) {
            pairing->state = PAIRING_FORWARDED;
            printf("ask %u %d %lu %lu", i, pairing->pid, pairing->table, pairing->n_ocalls);
            print_module(pairing->program);
            print_module(pairing->enclave);
            putchar('\n');
        }
    }
}

/* This must match _ANSWER in collector.py. */
struct answer {
    uint32_t pairing, interface, layout_offset;
    unsigned char skipped[2][MAX_FILTERED_ID / 8];
};

bool recorder_read(void *data, size_t size)
{
    for (ssize_t got; size; size -= (size_t)got, data = (char *)data + got) {
        got = TEMP_FAILURE_RETRY(read(STDIN_FILENO, data, size));
        if (got <= 0) {
            return false;
        }
    }
    return true;
}

bool recorder_listen(int timeout_ms)
{
    struct answer answer;
    if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, timeout_ms) <= 0) {
        return true;
    }
    if (!recorder_read(&answer, sizeof answer) || answer.pairing >= MAX_PAIRINGS) {
        return false;
    }
    struct pairing *pairing = &session->pairings[answer.pairing];
    pairing->interface = answer.interface;
    pairing->layout_offset = answer.layout_offset;
    memcpy(pairing->skipped, answer.skipped, sizeof answer.skipped);
    /* This store comes last, because the program reads the answer as soon as it sees this state. */
    pairing->state = PAIRING_ANSWERED;
    return true;
}
