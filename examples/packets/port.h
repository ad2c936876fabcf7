/* A network port, played by two pcap files. */
#ifndef PACKETS_PORT_H
#define PACKETS_PORT_H

#include <stdbool.h>

#include "forward.h"

struct frame {
    int64_t seconds, microseconds;
    uint64_t length;
    uint8_t bytes[MAX_FRAME + MAX_GROWTH];
};

void port_open(const char *input_path, const char *output_path);

/* Returns false at the end of the input. */
bool port_receive(struct frame *frame);

/* A frame of length 0 was dropped. */
void port_send(const struct frame *frame);

/* Prints the counts. */
void port_close(void);

#endif
