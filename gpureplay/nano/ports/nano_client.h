/*
 * What a program may ask of the replayer in a kernel or in a TEE. Link it with linux/client.c or
 * with optee/client.c. Nothing that it passes is trusted, and all of it is copied.
 */
#ifndef NANO_CLIENT_H
#define NANO_CLIENT_H

#include "nano.h"

/* The numbers are fixed: a later version only adds to the end. */
enum nano_command {
    NANO_CALL_LOAD,  /* `data` is an image, and the reply a verdict */
    NANO_CALL_WRITE, /* `data` is for buffer `argument`; with a size of 0 it has its default again */
    NANO_CALL_READ,  /* the first `size` bytes of buffer `argument`, after a run that finished */
    NANO_CALL_START, /* from here on, the reply is an event, as from the function of that name */
    NANO_CALL_STEP,  /* `argument` is the budget */
    NANO_CALL_RUN,
    NANO_CALL_YIELD,
    NANO_CALLS
};

struct nano_call {
    uint64_t data; /* an address */
    uint64_t size;
    uint64_t argument;
    uint64_t reply;
    struct nano_report report;
};

#define NANO_IOCTL(command) _IOWR('N', 0xa0 + (command), struct nano_call)

/* clang-format off */
#define NANO_TA_UUID {0x4c0e53a6, 0x7b1d, 0x4f0a, {0x9d, 0x52, 0x6e, 0x61, 0x6e, 0x6f, 0x31, 0xc7}}
/* clang-format on */

struct nano_client;

/* NULL, with errno set, if the replayer is not there. */
struct nano_client *nano_client_open(void);

/*
 * 0, or an errno: EINVAL for a call that makes no sense, EFAULT for a bad address, ENOMEM if there
 * is no room, EBUSY while a GPU that will not reset has a recording's pages, and EINTR if a signal
 * has made a run yield.
 */
int nano_client_call(struct nano_client *client, enum nano_command command, struct nano_call *call);

/* Yields, and has all that was passed wiped. The end of the process does the same. */
void nano_client_close(struct nano_client *client);

#endif
