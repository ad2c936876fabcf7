#include "forward.h"

#include <string.h>

#include "../common/cipher.h"
#include "../common/key.h"

#define IPV4(a, b, c, d) ((uint32_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))

enum { ETHERNET_SIZE = 14, IP_SIZE = 20, ESP_SIZE = 16 };
enum { ETHER_TYPE = 12, ETHER_TYPE_IPV4 = 0x800 };
enum { IP_LENGTH = 2, IP_FRAGMENT = 6, IP_TTL = 8, IP_PROTOCOL, IP_CHECKSUM };
enum { IP_SOURCE = 12, IP_DESTINATION = 16 };
enum { PROTOCOL_IPV4 = 4, PROTOCOL_TCP = 6, PROTOCOL_UDP = 17, PROTOCOL_ESP = 50 };

static const uint32_t own_address = IPV4(10, 0, 0, 1);

/* The longest prefix comes first. A route without servers drops. */
static const struct route {
    uint32_t prefix, mask, first_server, servers;
} routes[] = {
    {IPV4(198, 51, 100, 128), 0xffffff80, IPV4(10, 0, 2, 1), 2},
    {IPV4(198, 51, 100, 0), 0xffffff00, IPV4(10, 0, 1, 1), 4},
    {IPV4(203, 0, 113, 0), 0xffffff00, 0, 0},
    {0, 0, IPV4(10, 0, 3, 1), 1},
};

static uint8_t tunnel_key[KEY_SIZE];
static uint64_t sequence;

static uint32_t load(const uint8_t *bytes, size_t size)
{
    uint32_t value = 0;
    while (size--) {
        value = value << 8 | *bytes++;
    }
    return value;
}

static void store(uint8_t *bytes, size_t size, uint64_t value)
{
    for (; size--; value >>= 8) {
        bytes[size] = (uint8_t)value;
    }
}

static size_t header_size(const uint8_t *ip)
{
    return (size_t)(ip[0] & 15) * 4;
}

static uint16_t checksum(const uint8_t *ip)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < header_size(ip); i += 2) {
        sum += load(ip + i, 2);
    }
    return (uint16_t) ~((sum - 1) % 0xffff + 1);
}

static void set_checksum(uint8_t *ip)
{
    store(ip + IP_CHECKSUM, 2, 0);
    store(ip + IP_CHECKSUM, 2, checksum(ip));
}

/* The size of the frame's IPv4 packet, or 0 if it has none that may be forwarded. */
static size_t packet_size(const uint8_t *frame, size_t length)
{
    if (length < ETHERNET_SIZE + IP_SIZE || load(frame + ETHER_TYPE, 2) != ETHER_TYPE_IPV4) {
        return 0;
    }
    const uint8_t *ip = frame + ETHERNET_SIZE;
    size_t size = load(ip + IP_LENGTH, 2);
    bool whole =
        IP_SIZE <= header_size(ip) && header_size(ip) <= size && size <= length - ETHERNET_SIZE;
    return whole && ip[0] >> 4 == 4 && ip[IP_TTL] > 1 && checksum(ip) == 0 ? size : 0;
}

static uint32_t flow_hash(const uint8_t *ip, size_t size)
{
    bool has_ports = (ip[IP_PROTOCOL] == PROTOCOL_TCP || ip[IP_PROTOCOL] == PROTOCOL_UDP) &&
                     !(load(ip + IP_FRAGMENT, 2) & 0x3fff) && header_size(ip) + 4 <= size;
    uint32_t ports = has_ports ? load(ip + header_size(ip), 4) : 0;
    return (load(ip + IP_SOURCE, 4) ^ load(ip + IP_DESTINATION, 4) ^ ports) * 0x9e3779b1 >> 16;
}

/* 0 if there is none. */
static uint32_t choose_server(const uint8_t *ip, size_t size)
{
    const struct route *route = routes;
    while ((load(ip + IP_DESTINATION, 4) & route->mask) != route->prefix) {
        route++;
    }
    return route->servers ? route->first_server + flow_hash(ip, size) % route->servers : 0;
}

/* On this network a MAC address is 02:00 and the IP address. */
static void write_headers(uint8_t *frame, uint32_t server, size_t size)
{
    const uint64_t mac_prefix = (uint64_t)2 << 40;
    store(frame, 6, mac_prefix | server);
    store(frame + 6, 6, mac_prefix | own_address);
    store(frame + ETHER_TYPE, 2, ETHER_TYPE_IPV4);

    uint8_t *ip = frame + ETHERNET_SIZE;
    memcpy(ip, (uint8_t[IP_SIZE]){0x45, [IP_TTL] = 64, [IP_PROTOCOL] = PROTOCOL_ESP}, IP_SIZE);
    store(ip + IP_LENGTH, 2, IP_SIZE + size);
    store(ip + IP_SOURCE, 4, own_address);
    store(ip + IP_DESTINATION, 4, server);
    set_checksum(ip);
}

/* Wraps the packet that lies after the ESP header, and returns the size of the whole. */
static size_t encapsulate(uint8_t *esp, uint32_t server, size_t size)
{
    uint8_t *text = esp + ESP_SIZE, padding = 0;
    while (size % 4 != 2) {
        text[size++] = ++padding;
    }
    text[size++] = padding;
    text[size++] = PROTOCOL_IPV4;

    uint8_t nonce[NONCE_SIZE];
    store(nonce, NONCE_SIZE, ++sequence);
    store(esp, 4, server);
    store(esp + 4, 4, sequence);
    store(esp + 8, 8, sequence);
    cipher_seal((struct cipher){tunnel_key, nonce, esp, 8}, text, size);
    return ESP_SIZE + size + TAG_SIZE;
}

void forward_set_key(const uint8_t *key)
{
    if (key) {
        memcpy(tunnel_key, key, KEY_SIZE);
    }
}

size_t forward_frame(const uint8_t *frame, size_t length, uint8_t *out, size_t capacity)
{
    if (!frame || !out || length > MAX_FRAME || capacity < length + MAX_GROWTH) {
        return 0;
    }
    size_t size = packet_size(frame, length);
    uint32_t server = size ? choose_server(frame + ETHERNET_SIZE, size) : 0;
    if (!server) {
        return 0;
    }
    uint8_t *esp = out + ETHERNET_SIZE + IP_SIZE, *inner = esp + ESP_SIZE;
    memcpy(inner, frame + ETHERNET_SIZE, size);
    inner[IP_TTL]--;
    set_checksum(inner);
    size = encapsulate(esp, server, size);
    write_headers(out, server, size);
    return ETHERNET_SIZE + IP_SIZE + size;
}
