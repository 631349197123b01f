/* Which interrupt lines are raised, as the GPU's own registers tell. */
#include "nano.h"

static inline uint32_t lines_in_registers(struct nano_port *port)
{
#if defined(NANO_FAMILY_MALI)
    const bool gpu = nano_port_read(port, MALI_GPU_IRQ_STATUS);
    const bool job = nano_port_read(port, MALI_JOB_IRQ_STATUS);
    const bool mmu = nano_port_read(port, MALI_MMU_IRQ_STATUS);

    return (uint32_t)(gpu << NANO_LINE_GPU | job << NANO_LINE_JOB | mmu << NANO_LINE_MMU);
#elif defined(NANO_FAMILY_V3D)
    const uint32_t core_events = nano_port_read(port, V3D_CORE_INT_STS);
    const uint32_t hub_events = nano_port_read(port, V3D_HUB_INT_STS);
    const bool core = core_events && core_events & ~nano_port_read(port, V3D_CORE_INT_MSK_STS);
    const bool hub = hub_events && hub_events & ~nano_port_read(port, V3D_HUB_INT_MSK_STS);

    return (uint32_t)(core << NANO_LINE_CORE | hub << NANO_LINE_HUB);
#endif
}
