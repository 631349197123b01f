/* The port for a Linux kernel: a platform device's registers, interrupts and DMA. */
#ifndef PORT_H
#define PORT_H

#include <linux/platform_device.h>
#include <linux/wait.h>

#include "nano.h"

#if defined(NANO_FAMILY_MALI)
#define PORT_COMPATIBLE "arm,mali-bifrost"
#define PORT_WINDOWS 1
#define PORT_INTERRUPTS NANO_LINES
#elif defined(NANO_FAMILY_V3D)
#define PORT_COMPATIBLE "brcm,2711-v3d"
#define PORT_WINDOWS 5
#define PORT_INTERRUPTS 1
#endif

struct nano_port {
    struct device *dev;
    void __iomem *windows[PORT_WINDOWS];
    int interrupts[PORT_INTERRUPTS];
    unsigned long raised; /* a bit for each interrupt that has come, and is disabled since */
    wait_queue_head_t waiters;
};

/* All that it takes is the device's, and goes when the driver is unbound. */
int port_probe(struct nano_port *port, struct platform_device *pdev);

#endif
