/* Firmware that serves a client on another core, which posts a request and rings the doorbell. */
#include "port.c"
#include "service.h"

_Noreturn void firmware_main(struct service_mailbox *mailbox, uint8_t *pool, size_t page_count,
                             uint8_t *used);

_Noreturn void firmware_main(struct service_mailbox *mailbox, uint8_t *pool, size_t page_count,
                             uint8_t *used)
{
    struct nano_port port;

    port_set_up(&port, pool, page_count, used);
    set_bit(GICD_ISENABLER, DOORBELL);
    mailbox->nano.setup.port = &port;
    for (;;) {
        *device(BOARD_GIC_DISTRIBUTOR, GICD_CPENDSGIR) = 0xff; /* first, so as to miss no ring */
        BARRIER("dsb sy");
        service_handle(mailbox);
        BARRIER("dsb sy; wfi");
    }
}
