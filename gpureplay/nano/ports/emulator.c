/* Each call is a message to `gpureplay run`. The GPU's RAM is a file that both have mapped. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "emulator.h"

enum request {
    HELLO,
    READ,
    WRITE,
    GET_PAGES,
    PUT_PAGES,
    WAIT,
    SLEEP,
    NOW,
};

struct nano_port {
    int link;
    uint8_t *ram;
    uint64_t ram_base;
};

static bool exchange(int link, const uint64_t request[3], uint64_t reply[2])
{
    ssize_t done;

    while ((done = send(link, request, 3 * sizeof *request, MSG_NOSIGNAL)) < 0 && errno == EINTR) {
    }
    while (done > 0 && (done = recv(link, reply, 2 * sizeof *reply, 0)) < 0 && errno == EINTR)
        done = 1;
    return done > 0;
}

static uint64_t ask(struct nano_port *port, enum request request, uint64_t first, uint64_t second)
{
    uint64_t reply[2];

    if (!exchange(port->link, (uint64_t[]){request, first, second}, reply)) {
        fputs("the emulated GPU has gone\n", stderr);
        exit(EXIT_FAILURE);
    }
    return reply[0];
}

struct nano_port *nano_emulator_port(void)
{
    static const char chip[16] = NANO_CHIP;
    static struct nano_port port;
    const char *socket_path = getenv("GPUREPLAY_PORT_SOCKET");
    const char *ram_path = getenv("GPUREPLAY_PORT_RAM");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    uint64_t hello[3] = {HELLO}, base_and_size[2];
    int ram;

    if (port.ram)
        return &port;
    if (!socket_path || !ram_path) {
        fputs("there is no GPU; start this with: gpureplay run --gpu " NANO_CHIP " --\n", stderr);
        return NULL;
    }
    snprintf(address.sun_path, sizeof address.sun_path, "%s", socket_path);
    memcpy(&hello[1], chip, sizeof chip);
    port.link = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (!connect(port.link, (struct sockaddr *)&address, sizeof address) &&
        exchange(port.link, hello, base_and_size) && (ram = open(ram_path, O_RDWR)) >= 0) {
        void *mapped = mmap(NULL, base_and_size[1], PROT_READ | PROT_WRITE, MAP_SHARED, ram, 0);

        close(ram);
        port.ram = mapped == MAP_FAILED ? NULL : mapped;
        port.ram_base = base_and_size[0];
    }
    if (port.ram)
        return &port;
    close(port.link);
    fputs("the emulated GPU cannot be had\n", stderr);
    return NULL;
}

uint32_t nano_port_read(struct nano_port *port, uint32_t offset)
{
    return (uint32_t)ask(port, READ, offset, 0);
}

void nano_port_write(struct nano_port *port, uint32_t offset, uint32_t value)
{
    ask(port, WRITE, offset, value);
}

void *nano_port_get_pages(struct nano_port *port, size_t size, bool contiguous)
{
    const uint64_t address = ask(port, GET_PAGES, size, 0);

    (void)contiguous; /* they always are */
    return address ? memset(port->ram + (address - port->ram_base), 0, size) : NULL;
}

void nano_port_put_pages(struct nano_port *port, void *pages, size_t size)
{
    ask(port, PUT_PAGES, nano_port_bus_address(port, memset(pages, 0, size)), 0);
}

uint64_t nano_port_bus_address(struct nano_port *port, const void *page)
{
    return port->ram_base + (uint64_t)((const uint8_t *)page - port->ram);
}

/* The emulator runs on the same CPUs, so there are no caches between the two. */
void nano_port_sync(struct nano_port *port, void *start, size_t size, enum nano_owner owner)
{
    (void)port, (void)start, (void)size, (void)owner;
}

uint32_t nano_port_wait(struct nano_port *port, uint64_t timeout_ns)
{
    return (uint32_t)ask(port, WAIT, timeout_ns, 0);
}

void nano_port_sleep(struct nano_port *port, uint64_t duration_ns)
{
    ask(port, SLEEP, duration_ns, 0);
}

uint64_t nano_port_now(struct nano_port *port)
{
    return ask(port, NOW, 0, 0);
}
