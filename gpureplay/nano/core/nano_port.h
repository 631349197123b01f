/* The porting layer: all that the replayer needs from a board. */
#ifndef NANO_PORT_H
#define NANO_PORT_H

#include "nano_types.h"

#define NANO_PAGE_SIZE 4096u

/* The port defines this as it likes. The replayer only passes it along. */
struct nano_port;

/*
 * `offset` counts from the GPU's first register. Both order memory as Linux's readl and writel do:
 * earlier stores are visible before a write, and later loads happen after a read.
 */
uint32_t nano_port_read(struct nano_port *port, uint32_t offset);
void nano_port_write(struct nano_port *port, uint32_t offset, uint32_t value);

/*
 * Whole pages that hold zeros for both the CPU and the GPU, or NULL. They adjoin for the CPU, and
 * for the GPU too if `contiguous`.
 */
void *nano_port_get_pages(struct nano_port *port, size_t size, bool contiguous);

/* Wipes what one nano_port_get_pages gave, and takes it back. The GPU has forgotten it by now. */
void nano_port_put_pages(struct nano_port *port, void *pages, size_t size);

/* The address at which the GPU's MMU finds one of those pages. */
uint64_t nano_port_bus_address(struct nano_port *port, const void *page);

enum nano_owner {
    NANO_FOR_CPU, /* invalidate: the CPU is about to read or write the range */
    NANO_FOR_GPU, /* clean: the CPU has written it */
};

/*
 * Maintains the CPU's caches, out to the point of coherency, and returns once that is complete. The
 * range is never empty, lies inside one nano_port_get_pages, and may be rounded out to cache lines.
 */
void nano_port_sync(struct nano_port *port, void *start, size_t size, enum nano_owner owner);

/*
 * A bit for each raised interrupt line (NANO_LINE_ in nano_config.h) as soon as there is one, or 0
 * after the timeout. The lines are levels: the port must not acknowledge anything in the GPU.
 */
uint32_t nano_port_wait(struct nano_port *port, uint64_t timeout_ns);

void nano_port_sleep(struct nano_port *port, uint64_t duration_ns);

/* A clock that never goes back. */
uint64_t nano_port_now(struct nano_port *port);

#endif
