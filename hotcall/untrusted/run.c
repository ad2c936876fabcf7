/* Sends a graph to the enclave, and turns its outcome into a report. */
#include "runtime.h"

static sgx_status_t submit(struct hotcall *runtime, const struct hotcall_program *program,
                           const struct hotcall_graph *graph, struct hotcall_report *report)
{
    uint64_t outcome[3] = {0};
    uint64_t words[] = {
        (uintptr_t)program->nodes, (uintptr_t)program->values, (uintptr_t)program->lists,
        program->n_nodes,          program->n_values,          program->n_lists,
    };
    sgx_status_t status = hotcall_send_program(runtime, graph, words, outcome);
    *report = (struct hotcall_report){
        .status = status, .node = outcome[0], .calls = outcome[1], .round = outcome[2]};
    return status;
}

sgx_status_t hotcall_submit_reporting(struct hotcall *runtime,
                                      const struct hotcall_program *program,
                                      struct hotcall_report *report)
{
    return submit(runtime, program, NULL, report);
}

sgx_status_t hotcall_run_reporting(struct hotcall *runtime, const struct hotcall_graph *graph,
                                   struct hotcall_report *report)
{
    if (graph->broken || graph->depth) {
        *report = (struct hotcall_report){
            .status = SGX_ERROR_INVALID_PARAMETER,
            .node = graph->n_nodes,
            .line = graph->broken ? graph->broken_line : graph->lines[graph->open[0]],
        };
        return report->status;
    }
    struct hotcall_program program = {graph->nodes,   graph->values,   graph->lists,
                                      graph->n_nodes, graph->n_values, graph->n_lists};
    if (submit(runtime, &program, graph, report) != SGX_SUCCESS && report->node < graph->n_nodes) {
        report->line = graph->lines[report->node];
    }
    return report->status;
}

static sgx_status_t summarise(const struct hotcall_report *report, size_t *failed_node)
{
    if (failed_node) {
        *failed_node = report->node;
    }
    return report->status;
}

sgx_status_t hotcall_submit(struct hotcall *runtime, const struct hotcall_program *program,
                            size_t *failed_node)
{
    struct hotcall_report report;
    hotcall_submit_reporting(runtime, program, &report);
    return summarise(&report, failed_node);
}

sgx_status_t hotcall_run(struct hotcall *runtime, const struct hotcall_graph *graph,
                         size_t *failed_node)
{
    struct hotcall_report report;
    hotcall_run_reporting(runtime, graph, &report);
    return summarise(&report, failed_node);
}
