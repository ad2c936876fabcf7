#include "port.h"

#include <err.h>
#include <pcap/pcap.h>
#include <string.h>

static pcap_t *input, *format;
static pcap_dumper_t *output;
static unsigned long received, sent;

void port_open(const char *input_path, const char *output_path)
{
    char error[PCAP_ERRBUF_SIZE];
    input = pcap_open_offline(input_path, error);
    if (!input) {
        errx(1, "cannot read the capture: %s", error);
    }
    if (pcap_datalink(input) != DLT_EN10MB) {
        errx(1, "%s holds no Ethernet frames", input_path);
    }
    format = pcap_open_dead(DLT_EN10MB, MAX_FRAME + MAX_GROWTH);
    output = pcap_dump_open(format, output_path);
    if (!output) {
        errx(1, "cannot write the capture: %s", pcap_geterr(format));
    }
}

bool port_receive(struct frame *frame)
{
    struct pcap_pkthdr *header;
    const u_char *bytes;
    int status;
    while ((status = pcap_next_ex(input, &header, &bytes)) == 1) {
        received++;
        if (header->caplen <= MAX_FRAME) {
            frame->seconds = header->ts.tv_sec;
            frame->microseconds = header->ts.tv_usec;
            frame->length = header->caplen;
            memcpy(frame->bytes, bytes, header->caplen);
            return true;
        }
    }
    if (status != PCAP_ERROR_BREAK) {
        errx(1, "cannot read the capture: %s", pcap_geterr(input));
    }
    return false;
}

void port_send(const struct frame *frame)
{
    if (frame->length) {
        struct pcap_pkthdr header = {
            .ts = {frame->seconds, frame->microseconds},
            .caplen = frame->length,
            .len = frame->length,
        };
        pcap_dump((u_char *)output, &header, frame->bytes);
        sent++;
    }
}

void port_close(void)
{
    if (pcap_dump_flush(output) || ferror(pcap_dump_file(output))) {
        err(1, "cannot write the capture");
    }
    pcap_dump_close(output);
    pcap_close(format);
    pcap_close(input);
    printf("received %lu frames, forwarded %lu, dropped %lu\n", received, sent, received - sent);
}
