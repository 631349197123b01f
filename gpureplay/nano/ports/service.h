/*
 * The replayer behind a mailbox, as both ports here offer it. Whoever fills the mailbox is trusted:
 * a service for less trusted clients keeps `struct nano`, the image and the buffers to itself.
 */
#ifndef SERVICE_H
#define SERVICE_H

#include <stdatomic.h>

#include "nano.h"

enum service_request {
    SERVICE_LOAD,  /* `image`, and its size in `argument` */
    SERVICE_START, /* `argument` is new_weights */
    SERVICE_STEP,  /* `argument` is the budget */
    SERVICE_RUN,   /* `argument` is new_weights */
    SERVICE_YIELD,
};

struct service_mailbox {
    _Atomic uint32_t posted; /* the client sets this last, and the service clears it last */
    uint32_t request;
    uint32_t reply;
    uint64_t argument;
    const void *image;
    struct nano nano;
};

/* Carries out the request that is posted, if one is. */
void service_handle(struct service_mailbox *mailbox);

#endif
