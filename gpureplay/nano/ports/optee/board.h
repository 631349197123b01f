/* What a SoC must supply. These are the addresses of gpureplay's QEMU board. */
#ifndef BOARD_H
#define BOARD_H

#include <types_ext.h>

#include "nano.h"

/* Secure RAM that OP-TEE does not use itself. Of all of it, the GPU may reach only its pool. */
#define BOARD_PRIVATE_POOL 0x0e400000
#define BOARD_PRIVATE_SIZE 0x400000
#define BOARD_GPU_POOL 0x0e800000
#define BOARD_GPU_SIZE 0x800000

/* For each block of registers: the offset from which the replayer counts it, its address, its size. */
#if defined(NANO_FAMILY_MALI)
#define BOARD_WINDOWS(window) window(0, 0xe82c0000, 0x4000)
#elif defined(NANO_FAMILY_V3D)
#define BOARD_WINDOWS(window)                                                           \
    window(0, 0xfec00000, 0x8000) window(V3D_POWER_BASE, 0xfe100000, 0x2000) window( \
        V3D_BRIDGE_BASE, 0xfec11000, 0x1000)
#endif

/*
 * While the GPU is secure, only the secure world reaches its registers, its clock and its power,
 * and the GPU reaches its pool. A SoC does this with a TZPC and a TZASC, or the like.
 */
void board_make_gpu_secure(bool secure);

#endif
