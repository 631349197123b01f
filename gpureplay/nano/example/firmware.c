/* Replays the recording once, on its default inputs, and reports through Arm's semihosting. */
#include "baremetal/port.c"
#include "example.h"

enum {
    SYS_WRITEC = 0x03,
    SYS_EXIT = 0x18,
    APPLICATION_EXIT = 0x20026,
};

static struct nano_port port;

static void ask_debugger(uint64_t operation, const void *parameter)
{
    register uint64_t x0 __asm__("x0") = operation;
    register const void *x1 __asm__("x1") = parameter;

    __asm__ volatile("hlt #0xf000" : "+r"(x0) : "r"(x1) : "memory");
}

static int put(int character)
{
    const char letter = (char)character;

    ask_debugger(SYS_WRITEC, &letter);
    return character;
}

/* No recording can map these pages, so the GPU does not reach them. */
static void *allocate(size_t size)
{
    return nano_port_get_pages(&port, size + -size % NANO_PAGE_SIZE, false);
}

_Noreturn void firmware_main(void *mailbox, uint8_t *pool, size_t page_count, uint8_t *used)
{
    uint64_t ending[2];

    (void)mailbox;
    port_set_up(&port, pool, page_count, used);
    ending[0] = APPLICATION_EXIT;
    ending[1] = !load(&port, allocate) || nano_run(&nano, false) != NANO_FINISHED;
    nano_yield(&nano);
    if (!ending[1])
        print_results(put);
    for (;;)
        ask_debugger(SYS_EXIT, ending);
}
