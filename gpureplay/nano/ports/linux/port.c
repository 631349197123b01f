#include <linux/clk.h>
#include <linux/delay.h>
#include <linux/dma-mapping.h>
#include <linux/interrupt.h>
#include <linux/io.h>
#include <linux/mm.h>
#include <linux/of_address.h>
#include <linux/vmalloc.h>

#include "port.h"
#include "raised_lines.h"

#define ALL_INTERRUPTS (BIT(PORT_INTERRUPTS) - 1)
#define ZEROED_PAGES (GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN)

static_assert(PAGE_SIZE == NANO_PAGE_SIZE, "the CPU's pages must be the GPU's");

/* A block of registers in the device tree, and the offset from which the replayer counts it. */
struct window {
    u32 first;
    const char *owner; /* the `compatible` of its node, if that is not the GPU's own */
    int index;
};

#if defined(NANO_FAMILY_MALI)
#define DMA_BITS 40
static const struct window windows[PORT_WINDOWS] = {{0}};
static const char *const interrupt_names[PORT_INTERRUPTS] = {
    [NANO_LINE_GPU] = "gpu",
    [NANO_LINE_JOB] = "job",
    [NANO_LINE_MMU] = "mmu",
};
#elif defined(NANO_FAMILY_V3D)
#define DMA_BITS 35
static const struct window windows[PORT_WINDOWS] = {
    {0, NULL, 0},
    {V3D_CORE_BASE, NULL, 1},
    {V3D_POWER_BASE, "brcm,bcm2711-pm", 0},
    {V3D_POWER_BASE + 0x1000, "brcm,bcm2711-cprman", 0},
    {V3D_BRIDGE_BASE, "brcm,bcm2711-pm", 2},
};
static const char *const interrupt_names[PORT_INTERRUPTS] = {NULL};
#endif

static void __iomem *gpu_register(struct nano_port *port, u32 offset)
{
    int n = PORT_WINDOWS - 1;

    while (offset < windows[n].first)
        n--;
    return port->windows[n] + (offset - windows[n].first);
}

u32 nano_port_read(struct nano_port *port, u32 offset)
{
    return readl(gpu_register(port, offset));
}

void nano_port_write(struct nano_port *port, u32 offset, u32 value)
{
    writel(value, gpu_register(port, offset));
}

/* Each of our pages keeps its bus address in its `private`. */
static struct page *page_at(const void *address)
{
    return is_vmalloc_addr(address) ? vmalloc_to_page(address) : virt_to_page(address);
}

u64 nano_port_bus_address(struct nano_port *port, const void *page)
{
    return page_private(page_at(page));
}

void nano_port_sync(struct nano_port *port, void *start, size_t size, enum nano_owner owner)
{
    for (void *page = PTR_ALIGN_DOWN(start, PAGE_SIZE); page < start + size; page += PAGE_SIZE) {
        const dma_addr_t bus = nano_port_bus_address(port, page);
        const size_t from = max(page, start) - page;
        const size_t length = min(page + PAGE_SIZE, start + size) - page - from;

        if (owner == NANO_FOR_CPU)
            dma_sync_single_range_for_cpu(port->dev, bus, from, length, DMA_BIDIRECTIONAL);
        else
            dma_sync_single_range_for_device(port->dev, bus, from, length, DMA_BIDIRECTIONAL);
    }
}

static void unmap_and_free(struct nano_port *port, void *pages, size_t mapped)
{
    const bool scattered = is_vmalloc_addr(pages);
    const dma_addr_t first = nano_port_bus_address(port, pages);

    for (void *page = pages; page < pages + mapped; page += PAGE_SIZE) {
        if (scattered)
            dma_unmap_page(port->dev, nano_port_bus_address(port, page), PAGE_SIZE,
                           DMA_BIDIRECTIONAL);
        set_page_private(page_at(page), 0);
    }
    if (scattered)
        vfree(pages);
    else
        dma_free_noncoherent(port->dev, mapped, pages, first, DMA_BIDIRECTIONAL);
}

void *nano_port_get_pages(struct nano_port *port, size_t size, bool contiguous)
{
    dma_addr_t first = 0;
    void *pages = contiguous ? dma_alloc_noncoherent(port->dev, size, &first, DMA_BIDIRECTIONAL,
                                                     GFP_KERNEL | __GFP_NOWARN)
                             : __vmalloc(size, ZEROED_PAGES);

    for (size_t done = 0; pages && done < size; done += PAGE_SIZE) {
        struct page *page = page_at(pages + done);
        const dma_addr_t bus = contiguous
                                   ? first + done
                                   : dma_map_page(port->dev, page, 0, PAGE_SIZE, DMA_BIDIRECTIONAL);

        if (!contiguous && dma_mapping_error(port->dev, bus)) {
            unmap_and_free(port, pages, done);
            return NULL;
        }
        set_page_private(page, bus);
    }
    if (pages && contiguous) /* dma_map_page has cleaned the others */
        nano_port_sync(port, pages, size, NANO_FOR_GPU);
    return pages;
}

void nano_port_put_pages(struct nano_port *port, void *pages, size_t size)
{
    memzero_explicit(pages, size);
    nano_port_sync(port, pages, size, NANO_FOR_GPU);
    unmap_and_free(port, pages, size);
}

/* It leaves the GPU alone, since a recording acknowledges its own interrupts. */
static irqreturn_t handle_interrupt(int irq, void *data)
{
    struct nano_port *port = data;

    disable_irq_nosync(irq);
    for (int n = 0; n < PORT_INTERRUPTS; n++) {
        if (port->interrupts[n] == irq)
            set_bit(n, &port->raised);
    }
    wake_up(&port->waiters);
    return IRQ_HANDLED;
}

u32 nano_port_wait(struct nano_port *port, u64 timeout_ns)
{
    unsigned long raised;

    for (int n = 0; n < PORT_INTERRUPTS; n++) {
        if (test_and_clear_bit(n, &port->raised))
            enable_irq(port->interrupts[n]); /* a line that is still up comes again */
    }
    wait_event_hrtimeout(port->waiters, READ_ONCE(port->raised), ns_to_ktime(timeout_ns));
    raised = READ_ONCE(port->raised);
    return raised && PORT_INTERRUPTS < NANO_LINES ? lines_in_registers(port) : raised;
}

void nano_port_sleep(struct nano_port *port, u64 duration_ns)
{
    fsleep(DIV_ROUND_UP_ULL(duration_ns, NSEC_PER_USEC));
}

u64 nano_port_now(struct nano_port *port)
{
    return ktime_get_ns();
}

/* The SoC's own drivers have claimed the blocks that reset a V3D, so those are only mapped. */
static void __iomem *map_window(struct platform_device *pdev, const struct window *window)
{
    struct device_node *owner;
    struct resource block;
    int error;

    if (!window->owner)
        return devm_platform_ioremap_resource(pdev, window->index);
    owner = of_find_compatible_node(NULL, NULL, window->owner);
    error = owner ? of_address_to_resource(owner, window->index, &block) : -ENODEV;
    of_node_put(owner);
    if (error)
        return IOMEM_ERR_PTR(error);
    return devm_ioremap(&pdev->dev, block.start, resource_size(&block)) ?: IOMEM_ERR_PTR(-ENOMEM);
}

int port_probe(struct nano_port *port, struct platform_device *pdev)
{
    struct device *dev = &pdev->dev;
    int error = PTR_ERR_OR_ZERO(devm_clk_get_optional_enabled(dev, NULL));

    port->dev = dev;
    port->raised = ALL_INTERRUPTS;
    init_waitqueue_head(&port->waiters);
    error = error ?: dma_set_mask_and_coherent(dev, DMA_BIT_MASK(DMA_BITS));
    for (int n = 0; !error && n < PORT_WINDOWS; n++) {
        port->windows[n] = map_window(pdev, &windows[n]);
        error = PTR_ERR_OR_ZERO((__force void *)port->windows[n]);
    }
    for (int n = 0; !error && n < PORT_INTERRUPTS; n++) {
        const char *name = interrupt_names[n];
        const int irq = name ? platform_get_irq_byname(pdev, name) : platform_get_irq(pdev, n);

        port->interrupts[n] = irq;
        error = irq < 0 ? irq
                        : devm_request_irq(dev, irq, handle_interrupt, IRQF_NO_AUTOEN,
                                           KBUILD_MODNAME, port);
    }
    return error;
}
