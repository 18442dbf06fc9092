ENTRY(reset)

MEMORY
{
    FLASH : ORIGIN = 0x08000000, LENGTH = 1M
    RAM : ORIGIN = 0x20000000, LENGTH = 128K
}

SECTIONS
{
    .text : { LONG(ORIGIN(RAM) + LENGTH(RAM)) LONG(reset | 1) . = ALIGN(0x40); *(.text*) } > FLASH
    .rodata : ALIGN(4) { *(.rodata*) . = ALIGN(4); } > FLASH
    .data : ALIGN(4) { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
    .bss (NOLOAD) : ALIGN(4) { *(.bss*) . = ALIGN(4); bss_end = .; } > RAM
    .uninit (NOLOAD) : { *(.uninit*) } > RAM
    data_image = LOADADDR(.data);
    /DISCARD/ : { *(.ARM.exidx*) *(.comment) }
}
