/* Two threads hand one cache line back and forth: the least that a hot call could take. */
#ifndef BENCH_PING_PONG_H
#define BENCH_PING_PONG_H

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "../timing.h"

enum { BALLS = 5000 };

static int ball[32] __attribute__((aligned(128)));

static void await_ball(int side)
{
    while (__atomic_load_n(ball, __ATOMIC_ACQUIRE) != side) {
        __builtin_ia32_pause();
    }
}

static void *return_balls(void *unused)
{
    for (int i = 0; i < 2 * BALLS; i++) {
        await_ball(1);
        __atomic_store_n(ball, 0, __ATOMIC_RELEASE);
    }
    return unused;
}

static double time_ping_pong(void)
{
    pthread_t other;
    double start = 0;
    usleep(1000); /* a worker falls asleep, and frees its core */
    cpu_set_t others;
    pthread_attr_t elsewhere;
    sched_getaffinity(0, sizeof others, &others);
    CPU_CLR(sched_getcpu(), &others);
    pthread_attr_init(&elsewhere);
    if (pthread_attr_setaffinity_np(&elsewhere, sizeof others, &others) ||
        pthread_create(&other, &elsewhere, return_balls, NULL)) {
        fputs("the ping-pong needs two cores\n", stderr);
        exit(1);
    }
    pthread_attr_destroy(&elsewhere);
    for (int i = 0; i < 2 * BALLS; i++) {
        start = i == BALLS ? now() : start; /* the first half lets the threads settle */
        __atomic_store_n(ball, 1, __ATOMIC_RELEASE);
        await_ball(0);
    }
    double time = (now() - start) / BALLS;
    pthread_join(other, NULL);
    return time;
}

#endif
