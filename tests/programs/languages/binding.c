/* The native methods of Host.java. They use neither the environment nor the class. */
#include <stdlib.h>

#include "module.h"

void Java_Host_open(void *environment, void *host)
{
    (void)environment, (void)host;
    module_open(getenv("ENCLAVE"));
}

int Java_Host_get(void *environment, void *host, int key)
{
    (void)environment, (void)host;
    return module_get(key);
}

void Java_Host_put(void *environment, void *host, int key, int value)
{
    (void)environment, (void)host;
    module_put(key, value);
}
