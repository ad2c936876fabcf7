/* rings SEGMENT POSITION EXCESS CALLS
 *
 * Stands in for a traced thread: puts standard input into a ring at POSITION, as it is, and says
 * that it wrote EXCESS bytes more, and CALLS calls. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "session.h"

int main(int argc, char **argv)
{
    int fd = argc == 5 ? open(argv[1], O_RDWR) : -1;
    struct session *session =
        mmap(NULL, session_ring_offset(1), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (session == MAP_FAILED) {
        return 1;
    }
    session->pairings[0].interface = 1;
    session->pairings[0].state = PAIRING_ANSWERED;

    struct ring *ring = &session->rings[session->n_rings++];
    uint64_t position = strtoull(argv[2], NULL, 10);
    ring->read = position;
    for (int byte; (byte = getchar()) != EOF;) {
        ((unsigned char *)session + session_ring_offset(0))[position++ % RING_BYTES] =
            (unsigned char)byte;
    }
    ring->written = position + strtoull(argv[3], NULL, 10);
    ring->n_calls = strtoull(argv[4], NULL, 10);
    session_init_mutex(&ring->alive);
    ring->state = RING_LIVE;
    return 0;
}
