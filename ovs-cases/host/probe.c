/* Times requests from inside the switch. The linker puts it around functions that every variant
 * has, so that no variant's source is changed for it.
 *
 *   probe/arm KIND N WAKE TRIPS   measure the next N requests of this kind as one, and add TRIPS
 *                                 empty round trips into the enclave to them
 *   probe/result                  replies when they and all that they postponed are done
 *
 * A request of the kind `control` is an OpenFlow message or a configuration of the tables. The
 * other kinds are `upcall` and `revalidation`, for which the switch must have only one revalidator.
 *
 * The measurements belong to the thread that handles the armed kind, until `state` is DONE. That is
 * the revalidator for a revalidation, and otherwise the main thread. */
#include <config.h>

#include "probe.h"

#include <sched.h>
#include <x86intrin.h>

#include "dpif.h"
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

enum kind { CONTROL, UPCALL, REVALIDATION, N_KINDS };
static const char *const kind_names[N_KINDS] = {"control", "upcall", "revalidation"};

enum state { IDLE, ARMED, RUNNING, DRAINING, DONE };

static _Atomic enum state state;
static _Atomic enum kind armed_kind;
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

static struct seq *drained, *finished;
static uint64_t finished_before;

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
    /* In an upcall the datapath holds locks and pointers that RCU protects, so arm() has drained.
     */
    if (armed_kind != UPCALL) {
        drain();
    }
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

/* arm() writes the kind before the state, so they are read in the other order. */
static bool is_measuring(enum kind kind)
{
    enum state now = state;
    return (now == ARMED || now == RUNNING) && armed_kind == kind;
}

/* The empty trips come first, since a worker may fall asleep during a long request. */
static void begin_request(enum kind kind)
{
    if (!is_measuring(kind)) {
        return;
    }
    prepare();
    transitions_before = traffic_so_far().transitions;
    unsigned int trips = empty_trips_left / requests_left;
    if (trips && probe_make_empty_trips) {
        empty_trips_left -= trips;
        began = cycles();
        probe_make_empty_trips(trips);
        own_cycles += cycles() - began;
    }
    began = cycles();
}

/* Returns whether this was the last of the requests to be measured. */
static bool end_request(enum kind kind)
{
    if (!is_measuring(kind) || !began) {
        return false;
    }
    own_cycles += cycles() - began;
    own_transitions += traffic_so_far().transitions - transitions_before;
    began = 0;
    if (--requests_left) {
        return false;
    }
    state = DRAINING;
    return true;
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
}

/* A message lasts until its handler returns; a flow mod, from when it has been decoded. */

static void (*handler)(struct ofconn *, const struct ovs_list *);

static void handle(struct ofconn *ofconn, const struct ovs_list *messages)
{
    begin_request(CONTROL);
    handler(ofconn, messages);
    end_request(CONTROL);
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
    if (is_measuring(CONTROL) && began) {
        began = cycles();
    }
    return error;
}

/* bridge_configure_tables() begins with the first of these, and the second follows it. */

WRAPS(ofproto_get_n_tables);
int __wrap_ofproto_get_n_tables(const struct ofproto *ofproto)
{
    begin_request(CONTROL);
    return __real_ofproto_get_n_tables(ofproto);
}

WRAPS(ofproto_set_dp_desc);
void __wrap_ofproto_set_dp_desc(struct ofproto *ofproto, const char *description)
{
    end_request(CONTROL);
    __real_ofproto_set_dp_desc(ofproto, description);
}

/* The dummy datapath calls the switch back, on the main thread, for a packet that misses. */

static upcall_callback *upcall_handler;

static int handle_upcall(const struct dp_packet *packet, const struct flow *flow, ovs_u128 *ufid,
                         unsigned int pmd_id, enum dpif_upcall_type type,
                         const struct nlattr *userdata, struct ofpbuf *actions,
                         struct flow_wildcards *wc, struct ofpbuf *put_actions, void *aux)
{
    begin_request(UPCALL);
    int error =
        upcall_handler(packet, flow, ufid, pmd_id, type, userdata, actions, wc, put_actions, aux);
    end_request(UPCALL);
    return error;
}

WRAPS(dpif_register_upcall_cb);
void __wrap_dpif_register_upcall_cb(struct dpif *dpif, upcall_callback *given, void *aux)
{
    upcall_handler = given;
    __real_dpif_register_upcall_cb(dpif, given ? handle_upcall : NULL, aux);
}

/* revalidate() begins with the first of these, and ends with the second. */

WRAPS(dpif_flow_dump_thread_create);
struct dpif_flow_dump_thread *__wrap_dpif_flow_dump_thread_create(struct dpif_flow_dump *dump)
{
    begin_request(REVALIDATION);
    return __real_dpif_flow_dump_thread_create(dump);
}

WRAPS(dpif_flow_dump_thread_destroy);
void __wrap_dpif_flow_dump_thread_destroy(struct dpif_flow_dump_thread *thread)
{
    __real_dpif_flow_dump_thread_destroy(thread);
    if (end_request(REVALIDATION)) {
        finish();
        seq_change(finished);
    }
}

/* Only at the end of this does the switch postpone the removal of the rules that went. */
WRAPS(ofproto_run);
int __wrap_ofproto_run(struct ofproto *ofproto)
{
    int error = __real_ofproto_run(ofproto);
    if (state == DRAINING && armed_kind != REVALIDATION) {
        finish();
    }
    reply();
    return error;
}

/* The main thread wakes to reply when the revalidator has finished. */
WRAPS(ofproto_wait);
void __wrap_ofproto_wait(struct ofproto *ofproto)
{
    __real_ofproto_wait(ofproto);
    if (waiting && armed_kind == REVALIDATION) {
        seq_wait(finished, finished_before);
    }
}

static void arm(struct unixctl_conn *conn, int argc OVS_UNUSED, const char *argv[],
                void *aux OVS_UNUSED)
{
    enum kind kind = CONTROL;
    while (kind < N_KINDS && strcmp(argv[1], kind_names[kind]) != 0) {
        kind++;
    }
    if (state != IDLE) {
        unixctl_command_reply_error(conn, "the probe is armed already");
        return;
    }
    if (kind == N_KINDS || !str_to_uint(argv[2], 10, &requests_left) || !requests_left ||
        !str_to_uint(argv[3], 10, &wakes_worker) || !str_to_uint(argv[4], 10, &empty_trips_left)) {
        unixctl_command_reply_error(conn, "expected a kind, a count, 0 or 1, and a count of trips");
        return;
    }
    drained = drained ? drained : seq_create();
    finished = finished ? finished : seq_create();
    finished_before = seq_read(finished);
    if (kind == UPCALL) {
        drain();
    }
    armed_kind = kind;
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
    unixctl_command_register("probe/arm", "KIND N WAKE TRIPS", 4, 4, arm, NULL);
    unixctl_command_register("probe/result", "", 0, 0, result, NULL);
}
