/* One layout for every model. build.sh defines image_origin, runs_from_ram, ram_start and
   stack_top. */
ENTRY(Reset_Handler)

SECTIONS
{
    /* Each section is padded to the widest alignment, so the image is one run of bytes. */
    . = image_origin;
    .vectors : { KEEP(*(.vectors)) . = ALIGN(8); }
    .text : { *(.text .text.*) . = ALIGN(8); }
    .rodata : { *(.rodata .rodata.*) KEEP(*(.padding)) . = ALIGN(8); }
    .note.gnu.build-id : { *(.note.gnu.build-id) }
    .ARM.exidx : { *(.ARM.exidx .ARM.exidx.*) }

    data_load = .;
    .data (runs_from_ram ? data_load : ram_start) : AT(data_load) {
        data_start = .;
        *(.ram_text .data .data.*)
        . = ALIGN(4);
        data_end = .;
    }

    /* The last bytes of the image, for a program that wants to choose them. */
    trailer_load = data_load + SIZEOF(.data);
    .trailer trailer_load : AT(trailer_load) { KEEP(*(.trailer)) }

    .bss ALIGN(data_end + (runs_from_ram ? SIZEOF(.trailer) : 0), 8) (NOLOAD) : AT(ADDR(.bss)) {
        bss_start = .;
        *(.bss .bss.* COMMON)
        . = ALIGN(8);
        bss_end = .;
    }

    /* newlib's heap starts here. */
    end = bss_end;
}

ASSERT(data_start >= stack_top || bss_end + 1K <= stack_top, "no room is left for the stack")
