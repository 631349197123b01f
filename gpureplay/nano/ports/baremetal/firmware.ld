ENTRY(_start)

SECTIONS
{
    . = 0x80000;
    .text : { KEEP(*(.text.start)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    .stack (NOLOAD) : ALIGN(4096) { *(.stack) }
    /* start.S clears nothing: the loader must fill each segment up with zeros. */
    .data : { *(.data .data.* .bss .bss.*) }
    /DISCARD/ : { *(.eh_frame .comment) }
}
