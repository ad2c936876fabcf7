/* Times requests from inside the switch. The linker puts it around functions that every variant
 * has, so that no variant's source is changed for it.
 *
 *   probe/arm N WAKE TRIPS   measure the next N OpenFlow messages or configurations of the tables,
 *                            as one, and add TRIPS empty round trips into the enclave to them
 *   probe/result             replies when they and all that they postponed are done
 *
 * Everything here but `step` runs on the main thread. */
#include <config.h>

#include "probe.h"

#include <sched.h>
#include <x86intrin.h>

#include "ofproto/connmgr.h"
#include "ofproto/ofproto.h"
#include "openvswitch/ofp-flow.h"
#include "openvswitch/poll-loop.h"
#include "ovs-rcu.h"
#include "seq.h"
#include "unixctl.h"
#include "util.h"

/* A rule leaves its classifier after one, is destroyed after two, and its last memory goes after
 * three. No datapath flow holds on to a rule here. */
enum { GRACE_PERIODS = 4 };
enum { YIELDS = 4 };

static enum { IDLE, ARMED, RUNNING, DRAINING, DONE } state;
static unsigned int requests_left, wakes_worker, empty_trips_left;
static struct unixctl_conn *waiting;

static uint64_t began, own_cycles, drained_ns, cpu_ns;
static uint64_t transitions_before, own_transitions;
static struct traffic traffic;

static uint64_t cycles(void)
{
    unsigned int core = 0;
    return __rdtscp(&core);
}

static struct traffic traffic_so_far(void)
{
    return probe_traffic ? probe_traffic() : (struct traffic){0};
}

static struct seq *drained;

/* The RCU thread goes through the grace periods by itself: rcu/drain would wake this thread for
 * each, and bury small requests under that. */
static void step(void *left)
{
    if (left) {
        ovsrcu_postpone__(step, (void *)((uintptr_t)left - 1));
    } else {
        seq_change(drained);
    }
}

static void drain(void)
{
    uint64_t before = seq_read(drained);
    step((void *)GRACE_PERIODS);
    do {
        seq_wait(drained, before);
        poll_block();
    } while (seq_read(drained) == before);
    poll_immediate_wake(); /* The main loop may have asked for that, and lost it here. */
    if (probe_flush) {
        probe_flush();
    }
}

/* Before each request: the first waits for what earlier ones left. */
static void prepare(void)
{
    if (state != ARMED) {
        return;
    }
    drain();
    for (int i = 0; i < YIELDS; i++) {
        sched_yield();
    }
    if (wakes_worker && probe_wake_worker) {
        probe_wake_worker();
    }
    traffic = traffic_so_far();
    own_cycles = own_transitions = 0;
    cpu_ns = probe_cpu_ns();
    drained_ns = probe_wall_ns();
    state = RUNNING;
}

/* The empty trips come first, since a worker may fall asleep during a long request. */
static void begin_request(void)
{
    prepare();
    if (state == RUNNING) {
        transitions_before = traffic_so_far().transitions;
        unsigned int trips = empty_trips_left / requests_left;
        if (trips && probe_make_empty_trips) {
            empty_trips_left -= trips;
            began = cycles();
            probe_make_empty_trips(trips);
            own_cycles += cycles() - began;
        }
    }
    began = cycles();
}

static void end_request(void)
{
    if (state == RUNNING && began) {
        own_cycles += cycles() - began;
        own_transitions += traffic_so_far().transitions - transitions_before;
        state = --requests_left ? RUNNING : DRAINING;
    }
    began = 0;
}

static void reply(void)
{
    if (state == DONE && waiting) {
        char *text = xasprintf(
            "%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64, own_cycles,
            own_transitions, drained_ns, cpu_ns, traffic.transitions, traffic.crossings);
        unixctl_command_reply(waiting, text);
        free(text);
        waiting = NULL;
        state = IDLE;
    }
}

static void finish(void)
{
    drain();
    drained_ns = probe_wall_ns() - drained_ns;
    cpu_ns = probe_cpu_ns() - cpu_ns;
    struct traffic now = traffic_so_far();
    traffic.transitions = now.transitions - traffic.transitions;
    traffic.crossings = now.crossings - traffic.crossings;
    state = DONE;
    reply();
}

/* A message lasts until its handler returns; a flow mod, from when it has been decoded. */

static void (*handler)(struct ofconn *, const struct ovs_list *);

static void handle(struct ofconn *ofconn, const struct ovs_list *messages)
{
    begin_request();
    handler(ofconn, messages);
    end_request();
}

WRAPS(connmgr_run);
void __wrap_connmgr_run(struct connmgr *manager, __typeof__(handler) given)
{
    handler = given;
    __real_connmgr_run(manager, handle);
}

WRAPS(ofputil_decode_flow_mod);
enum ofperr __wrap_ofputil_decode_flow_mod(struct ofputil_flow_mod *fm, const struct ofp_header *oh,
                                           enum ofputil_protocol protocol,
                                           const struct tun_table *tun_table,
                                           const struct vl_mff_map *map, struct ofpbuf *ofpacts,
                                           ofp_port_t max_port, uint8_t max_table)
{
    enum ofperr error = __real_ofputil_decode_flow_mod(fm, oh, protocol, tun_table, map, ofpacts,
                                                       max_port, max_table);
    began = cycles();
    return error;
}

/* bridge_configure_tables() begins with the first of these, and the second follows it. */

WRAPS(ofproto_get_n_tables);
int __wrap_ofproto_get_n_tables(const struct ofproto *ofproto)
{
    begin_request();
    return __real_ofproto_get_n_tables(ofproto);
}

WRAPS(ofproto_set_dp_desc);
void __wrap_ofproto_set_dp_desc(struct ofproto *ofproto, const char *description)
{
    end_request();
    __real_ofproto_set_dp_desc(ofproto, description);
}

/* Only at the end of this does the switch postpone the removal of the rules that went. */
WRAPS(ofproto_run);
int __wrap_ofproto_run(struct ofproto *ofproto)
{
    int error = __real_ofproto_run(ofproto);
    if (state == DRAINING) {
        finish();
    }
    return error;
}

static void arm(struct unixctl_conn *conn, int argc OVS_UNUSED, const char *argv[],
                void *aux OVS_UNUSED)
{
    if (!str_to_uint(argv[1], 10, &requests_left) || !requests_left ||
        !str_to_uint(argv[2], 10, &wakes_worker) || !str_to_uint(argv[3], 10, &empty_trips_left)) {
        unixctl_command_reply_error(conn, "expected a count of requests, 0 or 1, and one of trips");
        return;
    }
    drained = drained ? drained : seq_create();
    probe_find_threads();
    state = ARMED;
    unixctl_command_reply(conn, NULL);
}

static void result(struct unixctl_conn *conn, int argc OVS_UNUSED, const char *argv[] OVS_UNUSED,
                   void *aux OVS_UNUSED)
{
    if (state == IDLE || waiting) {
        unixctl_command_reply_error(conn, "the probe is not armed");
        return;
    }
    waiting = conn;
    reply();
}

OVS_CONSTRUCTOR(register_probe)
{
    unixctl_command_register("probe/arm", "N WAKE TRIPS", 3, 3, arm, NULL);
    unixctl_command_register("probe/result", "", 0, 0, result, NULL);
}
