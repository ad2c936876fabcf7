/* The types and constants that Open vSwitch takes from system headers which an enclave's libc
 * does not have. The build puts empty files in those headers' place.
 *
 * A function that is only declared here is one that only unused code calls: the linker drops
 * that code, and would refuse the enclave if it did not. */
#pragma once

#include <inttypes.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <time.h>

typedef uint8_t __u8;
typedef uint16_t __u16;
typedef uint32_t __u32;
typedef uint64_t __u64;

/* One libc has these and the other has not; a macro overrides without redefining. */
#define FILE struct shim_file
#define gid_t unsigned int
#define pid_t int
#define sigset_t unsigned long
#define uid_t unsigned int
#undef SCNi32
#undef SCNx8
#define SCNi32 "i"
#define SCNx8 "hhx"
#undef strcpy
#define fputs shim_fputs
#define puts shim_puts
#define strcpy shim_strcpy

struct shim_file;
struct timespec;
struct timeval;
int shim_fputs(const char *text, FILE *stream);
int shim_puts(const char *text);
char *shim_strcpy(char *to, const char *from);

/* SGX is little-endian. */
#define htonl(x) ((uint32_t)__builtin_bswap32(x))
#define htons(x) ((uint16_t)__builtin_bswap16(x))
#define ntohl(x) htonl(x)
#define ntohs(x) htons(x)

enum { AF_UNSPEC = 0, AF_INET = 2, AF_INET6 = 10 };
enum { INET_ADDRSTRLEN = 16, INET6_ADDRSTRLEN = 46, IFNAMSIZ = 16 };

#define IPPROTO_IP 0
#define IPPROTO_HOPOPTS 0
#define IPPROTO_ICMP 1
#define IPPROTO_TCP 6
#define IPPROTO_UDP 17
#define IPPROTO_ROUTING 43
#define IPPROTO_FRAGMENT 44
#define IPPROTO_GRE 47
#define IPPROTO_AH 51
#define IPPROTO_ICMPV6 58
#define IPPROTO_NONE 59
#define IPPROTO_DSTOPTS 60

#define INADDR_ANY 0U

#define ICMP6_ECHO_REQUEST 128
#define ICMP6_ECHO_REPLY 129
#define ND_NEIGHBOR_SOLICIT 135
#define ND_NEIGHBOR_ADVERT 136
#define ND_OPT_SOURCE_LINKADDR 1
#define ND_OPT_TARGET_LINKADDR 2

struct in_addr {
    uint32_t s_addr;
};

/* Part of struct flow, so its size and alignment must be the host's. */
struct in6_addr {
    union {
        uint8_t s6_addr[16];
        uint32_t s6_addr32[4];
    };
};

extern const struct in6_addr in6addr_any;

#define IN6_ARE_ADDR_EQUAL(a, b) (memcmp(a, b, sizeof(struct in6_addr)) == 0)
#define IN6_IS_ADDR_V4MAPPED(a)                                                                    \
    (!(a)->s6_addr32[0] && !(a)->s6_addr32[1] && (a)->s6_addr32[2] == htonl(0xffff))

struct ip6_ext {
    uint8_t ip6e_nxt;
    uint8_t ip6e_len;
};

#define IP6F_OFF_MASK htons(0xfff8)
#define ip6_flow ip6_ctlun.ip6_un1.ip6_un1_flow
#define ip6_hlim ip6_ctlun.ip6_un1.ip6_un1_hlim
#define ip6_nxt ip6_ctlun.ip6_un1.ip6_un1_nxt
#define ip6_plen ip6_ctlun.ip6_un1.ip6_un1_plen
