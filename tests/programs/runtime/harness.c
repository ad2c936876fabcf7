#include "harness.h"

#include <errno.h>
#include <semaphore.h>

sgx_enclave_id_t eid;
enum hotcall_route route;
struct hotcall *runtime;
pthread_t ocall_thread;

static sem_t arrived, opened;

int host_answer(int question)
{
    __atomic_store_n(&ocall_thread, pthread_self(), __ATOMIC_RELAXED);
    return question + 1;
}

int host_greet(const char *name, char reply[16])
{
    int size = snprintf(reply, 16, "hello %s", name);
    errno = EDOM;
    return size;
}

void host_gate(void)
{
    sem_post(&arrived);
    sem_wait(&opened);
}

void await_arrival(void)
{
    sem_wait(&arrived);
}

void open_gate(void)
{
    sem_post(&opened);
}

int64_t total(void)
{
    int64_t sum = 0;
    OK(HOTCALL_NOW(runtime, add, &sum, 0));
    return sum;
}

uint64_t requests(void)
{
    return hotcall_count(runtime, HOTCALL_HOT) + hotcall_count(runtime, HOTCALL_ORDINARY);
}

pthread_t start(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, function, argument));
    return thread;
}

void run_threads(int n, void *(*function)(void *))
{
    pthread_t threads[n];
    for (intptr_t i = 0; i < n; i++) {
        threads[i] = start(function, (void *)i);
    }
    for (int i = 0; i < n; i++) {
        pthread_join(threads[i], NULL);
    }
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    sem_init(&arrived, 0, 0);
    sem_init(&opened, 0, 0);
    route = *argv[1] == 'h' ? HOTCALL_HOT : *argv[1] == 'd' ? HOTCALL_DEDICATED : HOTCALL_ORDINARY;
    eid = open_enclave();
    runtime = hotcall_open(eid, hotcall_enter, route);
    REQUIRE(runtime != NULL);
    run_case(cases, argc - 1, argv + 1);
    hotcall_close(runtime);
    sgx_destroy_enclave(eid);
    puts("passed");
    return 0;
}
