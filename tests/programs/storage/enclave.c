/* OCalls as a first port makes them. The tests find lines by the words in their comments. */
#include <stdint.h>

#include "storage_t.h"

#define APART __attribute__((noinline))

enum { DATABASE = 3, PAGE = 64 };

static volatile int last;

static APART long put_at(int fd, long offset, const char *page)
{
    long at = 0, written = 0;
    do {
        host_seek(&at, fd, offset);           /* seek */
        host_write(&written, fd, page, PAGE); /* write */
    } while (written < 0);
    return at + written;
}

int save(int pages)
{
    char page[PAGE] = {1};
    long sum = 0;
    for (int i = 0; i < 5; i++) {
        sum += put_at(DATABASE + 1, 0, page);
        host_process(&pages); /* process */
    }
    for (int i = 0; i < 2 + last % 2; i++) { /* pages */
        sum += put_at(DATABASE, (long)i * PAGE, page);
    }
    last++;
    return (int)sum;
}

int measure(int file)
{
    int fd = 0, status = 0;
    long size = 0;
    host_open(&fd, file % 3 ? "log" : "missing"); /* open */
    if (fd >= 0) {
        host_size(&status, fd, &size);
        host_close(&status, fd);
    }
    return (int)size;
}

int receive(int connection)
{
    uint8_t header[4] = {0}, body[256];
    long got = 0;
    host_read(&got, connection, header, sizeof header); /* header */
    host_read(&got, connection, body, header[0]);
    host_write(&got, connection, header, 1);
    return (int)got;
}

static APART int load(const char *path)
{
    char first[32] = "", second[32] = "";
    int fd = 0, status = 0;
    long got = 0;
    host_open(&fd, path); /* load */
    host_read(&got, fd, first, sizeof first);
    host_read(&got, fd, second, sizeof second);
    host_close(&status, fd);
    return first[0] + second[0];
}

int unlock(int guess)
{
    return load("key") == guess;
}

int append(int entry)
{
    return load("log") + entry;
}

void square(int number)
{
    host_emit(number * number + 1); /* emit */
    last = number;
}

int stamp(int number)
{
    int now = 0;
    host_clock(&now, 1);
    return now + number;
}

/* The clock to read is the enclave's choice, and the enclave uses the answer. */
void notify(int number)
{
    int now = 0;
    host_clock(&now, number * 7 + 1);
    last = now;
}

void descend(void)
{
    host_call_back(); /* descend */
    last++;
}

void answer(void)
{
    host_emit(1); /* nested */
    last++;
}

void wake(void)
{
    int result = 0, error = 0;
    u_thread_set_event_ocall(&result, &error, (size_t)&last);
}

void doze(void)
{
    int result = 0, error = 0;
    u_thread_wait_event_ocall(&result, &error, (size_t)&last);
}
