/* The QEMU board has no such controllers. It watches a word in secure RAM, and does their work. */
#include <arm.h>
#include <io.h>
#include <mm/core_memprot.h>

#include "board.h"

enum {
    MAPPED = 1,
    MAKE_SECURE = 6
};

struct {
    uint64_t request, arguments[3];
} board_doorbell;

static void ring(uint32_t request, uint64_t first, uint64_t second, uint64_t third)
{
    board_doorbell.arguments[0] = first;
    board_doorbell.arguments[1] = second;
    board_doorbell.arguments[2] = third;
    dsb();
    io_write32((vaddr_t)&board_doorbell.request, request);
    dsb();
}

/* The board traps registers by their virtual addresses, so it must be told them. */
#define TELL(first, address, size) \
    ring(MAPPED, (vaddr_t)phys_to_virt(address, MEM_AREA_IO_SEC, size), address, size);

void board_make_gpu_secure(bool secure)
{
    static bool has_told, is_secure;

    if (!has_told) {
        BOARD_WINDOWS(TELL)
    }
    if (secure != is_secure)
        ring(MAKE_SECURE, secure, 0, 0);
    has_told = true;
    is_secure = secure;
}
