/* The symbols are the ones that ST's start-up file asks for. The builder defines flash_origin and
   ram_origin, which differ between a bootloader and its application. */
ENTRY(Reset_Handler)

_estack = 0x20020000;

SECTIONS
{
    . = flash_origin;
    .isr_vector : { KEEP(*(.isr_vector)) . = ALIGN(8); }
    .text : { *(.text .text.*) KEEP(*(.init)) KEEP(*(.fini)) . = ALIGN(8); }
    .rodata : { *(.rodata .rodata.*) . = ALIGN(8); }
    .ARM.exidx : { *(.ARM.exidx .ARM.exidx.*) }
    .init_array : { __init_array_start = .; KEEP(*(.init_array*)) __init_array_end = .; }
    .fini_array : { __fini_array_start = .; KEEP(*(.fini_array*)) __fini_array_end = .; }

    _sidata = .;
    .data ram_origin : AT(_sidata) { _sdata = .; *(.data .data.*) . = ALIGN(4); _edata = .; }
    .bss (NOLOAD) : AT(ADDR(.bss)) { _sbss = .; *(.bss .bss.* COMMON) . = ALIGN(8); _ebss = .; }
    _end = .;
}
