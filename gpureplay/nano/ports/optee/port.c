/* The port for OP-TEE's core. It polls, so no interrupt has to be taken from the normal world. */
#include <arm.h>
#include <initcall.h>
#include <io.h>
#include <kernel/cache_helpers.h>
#include <kernel/delay.h>
#include <kernel/panic.h>
#include <mm/core_memprot.h>
#include <mm/tee_mm.h>
#include <string.h>
#include <string_ext.h>

#include "board.h"
#include "raised_lines.h"
#include "session.h"

#define NS_PER_SECOND 1000000000u
#define SHORTEST_REST_NS 10000u

#define REGISTER(first, address, size) register_phys_mem_pgdir(MEM_AREA_IO_SEC, address, size);
BOARD_WINDOWS(REGISTER)
register_phys_mem_pgdir(MEM_AREA_RAM_SEC, BOARD_PRIVATE_POOL, BOARD_PRIVATE_SIZE);
register_phys_mem_pgdir(MEM_AREA_RAM_SEC, BOARD_GPU_POOL, BOARD_GPU_SIZE);

#define WINDOW(first, address, size) {first, address, size, 0},
static struct window {
    uint32_t first;
    paddr_t address;
    size_t size;
    vaddr_t mapped;
} windows[] = {BOARD_WINDOWS(WINDOW)};

static tee_mm_pool_t private_pool, gpu_pool;

static vaddr_t gpu_register(uint32_t offset)
{
    const struct window *window = &windows[ARRAY_SIZE(windows) - 1];

    while (offset < window->first)
        window--;
    return window->mapped + (offset - window->first);
}

uint32_t nano_port_read(struct nano_port *port __unused, uint32_t offset)
{
    const uint32_t value = io_read32(gpu_register(offset));

    dsb();
    return value;
}

void nano_port_write(struct nano_port *port __unused, uint32_t offset, uint32_t value)
{
    dsb();
    io_write32(gpu_register(offset), value);
}

void nano_port_sync(struct nano_port *port __unused, void *start, size_t size,
                    enum nano_owner owner __unused)
{
    dcache_cleaninv_range(start, size);
}

static void *wipe(void *memory, size_t size)
{
    memzero_explicit(memory, size);
    dcache_cleaninv_range(memory, size);
    return memory;
}

static void *allocate(tee_mm_pool_t *pool, size_t size)
{
    const tee_mm_entry_t *entry = tee_mm_alloc(pool, size);

    return entry ? wipe(phys_to_virt(tee_mm_get_smem(entry), MEM_AREA_RAM_SEC, size), size) : NULL;
}

static void wipe_and_free(tee_mm_pool_t *pool, void *memory, size_t size)
{
    tee_mm_free(tee_mm_find(pool, virt_to_phys(wipe(memory, size))));
}

void *nano_port_get_pages(struct nano_port *port __unused, size_t size, bool contiguous __unused)
{
    return allocate(&gpu_pool, size);
}

void nano_port_put_pages(struct nano_port *port __unused, void *pages, size_t size)
{
    wipe_and_free(&gpu_pool, pages, size);
}

void *session_allocate(size_t size)
{
    return allocate(&private_pool, MAX(size, 1ul));
}

void session_wipe_and_free(void *memory, size_t size)
{
    wipe_and_free(&private_pool, memory, size);
}

uint64_t nano_port_bus_address(struct nano_port *port __unused, const void *page)
{
    return virt_to_phys((void *)page);
}

uint64_t nano_port_now(struct nano_port *port __unused)
{
    const uint64_t ticks = barrier_read_counter_timer(), rate = read_cntfrq();

    return ticks / rate * NS_PER_SECOND + ticks % rate * NS_PER_SECOND / rate;
}

void nano_port_sleep(struct nano_port *port __unused, uint64_t duration_ns)
{
    udelay(DIV_ROUND_UP(duration_ns, 1000));
}

uint32_t nano_port_wait(struct nano_port *port, uint64_t timeout_ns)
{
    const uint64_t began = nano_port_now(port);

    for (;;) {
        const uint64_t waited = nano_port_now(port) - began;
        const uint32_t lines = lines_in_registers(port);

        if (lines || waited >= timeout_ns)
            return lines;
        nano_port_sleep(port, MIN(SHORTEST_REST_NS + waited / 2, timeout_ns - waited));
    }
}

static TEE_Result set_up(void)
{
    for (size_t n = 0; n < ARRAY_SIZE(windows); n++) {
        struct window *window = &windows[n];

        window->mapped = (vaddr_t)phys_to_virt(window->address, MEM_AREA_IO_SEC, window->size);
    }
    if (!tee_mm_init(&private_pool, BOARD_PRIVATE_POOL, BOARD_PRIVATE_SIZE, 6, 0) ||
        !tee_mm_init(&gpu_pool, BOARD_GPU_POOL, BOARD_GPU_SIZE, SMALL_PAGE_SHIFT, 0))
        panic();
    return TEE_SUCCESS;
}
driver_init(set_up);
