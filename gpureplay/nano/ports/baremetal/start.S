/*
 * A loader enters here at EL1, with the MMU off, the caches clean, and firmware_main's arguments in
 * x0 to x3. Interrupts stay masked for good: they only end a WFI, so there are no vectors.
 */
#define GB (1 << 30)

/* Level-1 blocks. Bits 4:2 choose a byte of MAIR. */
#define MEMORY (1 << 10 | 3 << 8 | 1 << 2 | 1) /* accessed, inner shareable */
#define DEVICE (3 << 53 | 1 << 10 | 0 << 2 | 1) /* never executed, accessed */
#define MAIR (0xff << 8 | 0x04)                 /* write-back; device, nGnRE */

/* 36-bit physical and 33-bit virtual addresses, no upper half, cached walks of 4 KB granules. */
#define TCR (1 << 32 | 2 << 30 | 1 << 23 | 3 << 12 | 1 << 10 | 1 << 8 | (64 - 33))
#define SCTLR_MMU_AND_CACHES (1 << 12 | 1 << 2 | 1 << 0)

    .section .text.start, "ax"
    .global _start
_start:
    msr daifset, #0xf
    adr x4, stack_top
    mov sp, x4

    ldr x4, =MAIR
    msr mair_el1, x4
    ldr x4, =TCR
    msr tcr_el1, x4
    adr x4, translation_table
    msr ttbr0_el1, x4
    tlbi vmalle1
    dsb nsh
    isb
    mrs x4, sctlr_el1
    ldr x5, =SCTLR_MMU_AND_CACHES
    orr x4, x4, x5
    msr sctlr_el1, x4
    isb
    b firmware_main

/* One to one. A real board must leave out what is not RAM, or the CPU may read it ahead. */
    .section .rodata.translation_table, "a"
    .balign 64
translation_table:
    .quad 0 * GB | MEMORY, 1 * GB | MEMORY, 2 * GB | MEMORY, 3 * GB | DEVICE
    .quad 4 * GB | MEMORY, 5 * GB | MEMORY, 6 * GB | MEMORY, 0

    .section .stack, "aw", @nobits
    .balign 16
    .space 2048
stack_top:
