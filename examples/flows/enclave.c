#include <stdbool.h>

#include "flows_t.h"

struct flow {
    bool used, linked;
    uint32_t address, port;
    uint64_t cookie;
};

/* Slot 0 takes whatever is done to a bad handle. */
static struct flow table[MAX_FLOWS + 1];

static struct flow *find(flow_t flow)
{
    return &table[flow <= MAX_FLOWS ? flow : 0];
}

flow_t flow_add(uint32_t address, uint32_t port, uint64_t cookie)
{
    for (flow_t flow = 1; flow <= MAX_FLOWS; flow++) {
        if (!table[flow].used) {
            table[flow] = (struct flow){true, true, address, port, cookie};
            return flow;
        }
    }
    return 0;
}

uint64_t flow_collect(uint32_t port, flow_t *flows, size_t capacity)
{
    uint64_t n = 0;
    for (flow_t flow = 1; flow <= MAX_FLOWS; flow++) {
        if (table[flow].linked && table[flow].port == port && n++ < capacity && flows) {
            flows[n - 1] = flow;
        }
    }
    return n;
}

uint64_t flow_is_hidden(flow_t flow)
{
    return find(flow)->cookie == 0;
}

uint64_t flow_cookie(flow_t flow)
{
    return find(flow)->cookie;
}

void flow_unlink(flow_t flow)
{
    find(flow)->linked = false;
}

void flow_destroy(flow_t flow)
{
    *find(flow) = (struct flow){0};
}

uint64_t flow_lookup(uint32_t address)
{
    for (flow_t flow = 1; flow <= MAX_FLOWS; flow++) {
        if (table[flow].linked && table[flow].address == address) {
            return table[flow].port;
        }
    }
    return 0;
}
