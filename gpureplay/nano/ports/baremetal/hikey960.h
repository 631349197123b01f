/* The HiKey 960, from its device tree. A loader has turned on the GPU's power and clock. */
#define BOARD_GIC_DISTRIBUTOR 0xe82b1000u /* a GIC-400 */
#define BOARD_GIC_CPU 0xe82b2000u

static const uint16_t interrupts[NANO_LINES] = {
    [NANO_LINE_JOB] = 290,
    [NANO_LINE_MMU] = 291,
    [NANO_LINE_GPU] = 292,
};

static uintptr_t gpu_register(uint32_t offset)
{
    return 0xe82c0000u + offset;
}

/* Asked while the GIC has the line's interrupt pending. Each has one to itself. */
static bool is_raised(struct nano_port *port, unsigned line)
{
    (void)port;
    (void)line;
    return true;
}
