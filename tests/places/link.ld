/* For the bench's h743, with code in flash, in RAM, and in ITCM at address 0. */
ENTRY(Reset_Handler)
SECTIONS {
  . = 0x08000000;
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) . = ALIGN(4); }
  .ARM.exidx : { *(.ARM.exidx*) . = ALIGN(4); }
  data_load = .;
  .data 0x24000000 : AT(data_load) { data_start = .; *(.data*) *(.RamFunc*) . = ALIGN(4); data_end = .; }
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(4); bss_end = .; }
  itcm_load = data_load + SIZEOF(.data);
  .itcm ITCM : AT(itcm_load) { itcm_start = .; *(.itcm*) . = ALIGN(4); itcm_end = .; }
  stack_top = 0x24020000;
}
