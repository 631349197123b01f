/* The HiKey 960, from its device tree. A loader has turned on the GPU's power and clock. */
#ifndef BOARD_H
#define BOARD_H

#include "nano_config.h"

#define BOARD_GPU 0xe82c0000u
#define BOARD_GIC_DISTRIBUTOR 0xe82b1000u /* a GIC-400 */
#define BOARD_GIC_CPU 0xe82b2000u
#define BOARD_INTERRUPTS {[NANO_LINE_JOB] = 290, [NANO_LINE_MMU] = 291, [NANO_LINE_GPU] = 292}

#endif
