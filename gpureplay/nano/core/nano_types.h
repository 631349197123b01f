/* The only headers that the replayer takes from outside. They declare types, and no functions. */
#ifndef NANO_TYPES_H
#define NANO_TYPES_H

#if defined(__KERNEL__) && defined(__has_include) /* OP-TEE's core defines the first too */
#if __has_include(<linux/kconfig.h>)
#define NANO_IN_LINUX
#endif
#endif

#ifdef NANO_IN_LINUX
#include <linux/stddef.h>
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "images and page tables are little-endian, and are accessed in place"
#endif

#endif
