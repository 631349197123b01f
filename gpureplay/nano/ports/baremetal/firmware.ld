ENTRY(_start)

SECTIONS
{
    . = 0x80000;
    .text : { KEEP(*(.text.start)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    .stack (NOLOAD) : ALIGN(4096) { *(.stack) }
    .data : { *(.data .data.* .bss .bss.*) }
    /DISCARD/ : { *(.eh_frame .comment) }
}

ASSERT(SIZEOF(.data) == 0, "start.S sets up no global variables")
