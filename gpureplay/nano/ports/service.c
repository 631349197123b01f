#include "service.h"

_Static_assert(sizeof(struct service_mailbox) <= NANO_PAGE_SIZE, "a client sets one page aside");

static uint32_t serve(struct service_mailbox *mailbox)
{
    struct nano *nano = &mailbox->nano;

    switch (mailbox->request) {
    case SERVICE_LOAD:
        return nano_load(nano, mailbox->image, (size_t)mailbox->argument);
    case SERVICE_START:
        return nano_start(nano, mailbox->argument);
    case SERVICE_STEP:
        return nano_step(nano, mailbox->argument);
    case SERVICE_RUN:
        return nano_run(nano, mailbox->argument);
    case SERVICE_YIELD:
        return nano_yield(nano);
    default:
        return NANO_BAD_CALL;
    }
}

void service_handle(struct service_mailbox *mailbox)
{
    if (atomic_load(&mailbox->posted)) {
        mailbox->reply = serve(mailbox);
        atomic_store(&mailbox->posted, 0);
    }
}
