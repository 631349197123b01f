/*
 * The whole replayer: compile this file alone. Each part uses only those above it, so this is also
 * the order in which to read them. All but the functions of nano.h is static.
 */
#include "nano.h"

/* clang-format off */
#include "parts/chip.h"    /* what a family of GPUs must supply */
#include "parts/tables.c"  /* generated: the chip's registers, and how to reset and flush it */
#include "parts/memory.c"  /* regions of GPU memory, and their checksums */
#include "parts/family.c"  /* which writes are safe, and the format of page tables */
#include "parts/verify.c"  /* the rules for actions */
#ifdef NANO_PINNED_SHA256
#include "parts/sha256.c"
#endif
#include "parts/load.c"    /* the rules for an image's tables */
#include "parts/execute.c" /* one action */
#include "parts/replay.c"  /* runs, recovery and yielding */
