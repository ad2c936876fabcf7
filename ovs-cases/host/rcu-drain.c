/* Adds `ovs-appctl rcu/drain`, which returns when postponed work has run. It registers itself, so
 * that it can be linked into the baseline switch without changing a line of Open vSwitch. */
#include <config.h>

#include "ovs-rcu.h"
#include "unixctl.h"
#include "util.h"

/* Postponed work postpones more. A deleted rule leaves its classifier in one round and is
 * destroyed in the next. Before that, a datapath flow or a replaced rule may have to let go of
 * it; after that, its bridge may go too, which takes two rounds. */
enum { ROUNDS = 6 };

static void drain(struct unixctl_conn *conn, int argc OVS_UNUSED, const char *argv[] OVS_UNUSED,
                  void *aux OVS_UNUSED)
{
    for (int round = 0; round < ROUNDS; round++) {
        ovsrcu_barrier();
    }
    unixctl_command_reply(conn, NULL);
}

OVS_CONSTRUCTOR(register_drain)
{
    unixctl_command_register("rcu/drain", "", 0, 0, drain, NULL);
}
