/* The port for a shared library: it passes every call on to the program that loaded it. */
#include "nano_port.h"

struct nano_port {
    uint32_t (*read)(uint32_t offset);
    void (*write)(uint32_t offset, uint32_t value);
    void *(*get_pages)(size_t size, bool contiguous);
    void (*put_pages)(void *pages);
    uint64_t (*bus_address)(const void *page);
    void (*sync)(void *start, size_t size, bool for_gpu);
    uint32_t (*wait)(uint64_t timeout_ns);
    void (*sleep)(uint64_t duration_ns);
    uint64_t (*now)(void);
};

uint32_t nano_port_read(struct nano_port *port, uint32_t offset)
{
    return port->read(offset);
}

void nano_port_write(struct nano_port *port, uint32_t offset, uint32_t value)
{
    port->write(offset, value);
}

void *nano_port_get_pages(struct nano_port *port, size_t size, bool contiguous)
{
    return port->get_pages(size, contiguous);
}

void nano_port_put_pages(struct nano_port *port, void *pages, size_t size)
{
    (void)size;
    port->put_pages(pages);
}

uint64_t nano_port_bus_address(struct nano_port *port, const void *page)
{
    return port->bus_address(page);
}

void nano_port_sync(struct nano_port *port, void *start, size_t size, enum nano_owner owner)
{
    port->sync(start, size, owner == NANO_FOR_GPU);
}

uint32_t nano_port_wait(struct nano_port *port, uint64_t timeout_ns)
{
    return port->wait(timeout_ns);
}

void nano_port_sleep(struct nano_port *port, uint64_t duration_ns)
{
    port->sleep(duration_ns);
}

uint64_t nano_port_now(struct nano_port *port)
{
    return port->now();
}
