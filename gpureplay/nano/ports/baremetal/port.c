/*
 * The port for an AArch64 core with no operating system, beside a GPU that snoops no caches.
 * Include this file beside your firmware_main, and call port_set_up.
 */
#include "nano.h"

#if defined(NANO_FAMILY_MALI)
#include "hikey960.h"
#elif defined(NANO_FAMILY_V3D)
#include "raspberry_pi4.h"
#endif

#define READ_SYSTEM(name, to) __asm__ volatile("mrs %0, " #name : "=r"(to))
#define WRITE_SYSTEM(name, value) __asm__ volatile("msr " #name ", %0" : : "r"((uint64_t)(value)))
#define BARRIER(instruction) __asm__ volatile(instruction : : : "memory")

#define NS_PER_SECOND 1000000000u

enum { /* The GIC's registers, and the interrupts that are not the GPU's. */
    GICD_CTLR = 0x000,
    GICD_ISENABLER = 0x100,
    GICD_ICENABLER = 0x180,
    GICD_ISPENDR = 0x200,
    GICD_ITARGETSR = 0x800,
    GICD_CPENDSGIR = 0xf10,
    GICC_CTLR = 0x000,
    GICC_PMR = 0x004,
    DOORBELL = 0, /* a software interrupt */
    VIRTUAL_TIMER = 27,
};

struct nano_port {
    uint8_t *pool; /* all memory is mapped one to one */
    uint8_t *used; /* a flag for each page of the pool */
    size_t page_count;
    size_t first_free;
    uint64_t ticks_per_second;
    size_t line_size; /* of the data cache */
    size_t zero_size; /* what DC ZVA clears at once */
};

static volatile uint32_t *device(uintptr_t base, uint32_t offset)
{
    return (volatile uint32_t *)(base + offset);
}

uint32_t nano_port_read(struct nano_port *port, uint32_t offset)
{
    const uint32_t value = *device(gpu_register(offset), 0);

    (void)port;
    BARRIER("dmb oshld");
    return value;
}

void nano_port_write(struct nano_port *port, uint32_t offset, uint32_t value)
{
    (void)port;
    BARRIER("dmb oshst");
    *device(gpu_register(offset), 0) = value;
}

/* Clean and invalidate serves both ways, since the replayer never leaves a line dirty. */
void nano_port_sync(struct nano_port *port, void *start, size_t size, enum nano_owner owner)
{
    const uintptr_t end = (uintptr_t)start + size;

    (void)owner;
    BARRIER("dsb sy"); /* not before the read that said that the GPU was done */
    for (uintptr_t line = (uintptr_t)start & -port->line_size; line < end; line += port->line_size)
        __asm__ volatile("dc civac, %0" : : "r"(line) : "memory");
    BARRIER("dsb sy");
}

static void wipe(struct nano_port *port, uint8_t *pages, size_t size)
{
    for (size_t done = 0; done < size; done += port->zero_size)
        __asm__ volatile("dc zva, %0" : : "r"(pages + done) : "memory");
    nano_port_sync(port, pages, size, NANO_FOR_GPU);
}

/* First fit. */
void *nano_port_get_pages(struct nano_port *port, size_t size, bool contiguous)
{
    const size_t count = size / NANO_PAGE_SIZE;
    size_t end, found = 0;
    uint8_t *pages;

    (void)contiguous; /* they always are */
    while (port->first_free < port->page_count && port->used[port->first_free])
        port->first_free++;
    for (end = port->first_free; found < count; end++) {
        if (end == port->page_count)
            return NULL;
        found = port->used[end] ? 0 : found + 1;
    }
    for (size_t page = end - count; page < end; page++)
        port->used[page] = true;
    pages = port->pool + (end - count) * NANO_PAGE_SIZE;
    wipe(port, pages, size); /* again: a job with a damaged page table can write to free pages */
    return pages;
}

void nano_port_put_pages(struct nano_port *port, void *pages, size_t size)
{
    const size_t first = (size_t)((uint8_t *)pages - port->pool) / NANO_PAGE_SIZE;

    wipe(port, pages, size);
    for (size_t page = first; page < first + size / NANO_PAGE_SIZE; page++)
        port->used[page] = false;
    if (first < port->first_free)
        port->first_free = first;
}

uint64_t nano_port_bus_address(struct nano_port *port, const void *page)
{
    (void)port;
    return (uintptr_t)page;
}

/* value * times / over, without overflow while `times` and `over` have 32 bits. */
static uint64_t scale(uint64_t value, uint64_t times, uint64_t over)
{
    return value / over * times + value % over * times / over;
}

static uint64_t ticks(void)
{
    uint64_t count;

    BARRIER("isb");
    READ_SYSTEM(cntvct_el0, count);
    return count;
}

uint64_t nano_port_now(struct nano_port *port)
{
    return scale(ticks(), NS_PER_SECOND, port->ticks_per_second);
}

/* The GIC has banks of registers with a bit for each interrupt. */
static volatile uint32_t *bank_word(uint32_t bank, unsigned interrupt)
{
    return device(BOARD_GIC_DISTRIBUTOR, bank + interrupt / 32 * 4);
}

static void set_bit(uint32_t bank, unsigned interrupt)
{
    *bank_word(bank, interrupt) = 1u << interrupt % 32;
}

static uint32_t raised_lines(struct nano_port *port)
{
    uint32_t lines = 0;

    for (unsigned line = 0; line < NANO_LINES; line++) {
        const bool pending =
            *bank_word(GICD_ISPENDR, interrupts[line]) >> interrupts[line] % 32 & 1;

        if (pending && is_raised(port, line))
            lines |= 1u << line;
    }
    return lines;
}

static uint32_t idle(struct nano_port *port, uint64_t timeout_ns, bool until_interrupt)
{
    const uint64_t deadline = ticks() + scale(timeout_ns, port->ticks_per_second, NS_PER_SECOND);
    uint32_t lines = 0;

    WRITE_SYSTEM(cntv_cval_el0, deadline);
    WRITE_SYSTEM(cntv_ctl_el0, 1);
    while (!(until_interrupt && (lines = raised_lines(port))) && ticks() < deadline)
        BARRIER("dsb sy; wfi");
    WRITE_SYSTEM(cntv_ctl_el0, 0);
    return lines;
}

uint32_t nano_port_wait(struct nano_port *port, uint64_t timeout_ns)
{
    uint32_t lines;

    for (unsigned line = 0; line < NANO_LINES; line++)
        set_bit(GICD_ISENABLER, interrupts[line]);
    lines = idle(port, timeout_ns, true);
    for (unsigned line = 0; line < NANO_LINES; line++)
        set_bit(GICD_ICENABLER, interrupts[line]); /* or a line that stays up ends every WFI */
    return lines;
}

void nano_port_sleep(struct nano_port *port, uint64_t duration_ns)
{
    idle(port, duration_ns, false);
}

/* `used` is a zero for each page of the pool, and lies outside it. */
static void port_set_up(struct nano_port *port, uint8_t *pool, size_t page_count, uint8_t *used)
{
    volatile uint8_t *targets = (volatile uint8_t *)device(BOARD_GIC_DISTRIBUTOR, GICD_ITARGETSR);
    uint64_t cache_type, zero_type;

    port->pool = pool;
    port->used = used;
    port->page_count = page_count;
    port->first_free = 0;
    READ_SYSTEM(cntfrq_el0, port->ticks_per_second);
    READ_SYSTEM(ctr_el0, cache_type);
    READ_SYSTEM(dczid_el0, zero_type);
    port->line_size = (size_t)4 << (cache_type >> 16 & 15);
    port->zero_size = (size_t)4 << (zero_type & 15);

    for (unsigned line = 0; line < NANO_LINES; line++)
        targets[interrupts[line]] = targets[0]; /* which reads as this core */
    set_bit(GICD_ISENABLER, VIRTUAL_TIMER);
    *device(BOARD_GIC_DISTRIBUTOR, GICD_CTLR) = 1;
    *device(BOARD_GIC_CPU, GICC_PMR) = 0xff;
    *device(BOARD_GIC_CPU, GICC_CTLR) = 1;
}
