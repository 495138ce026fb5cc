MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 64K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 16K
}

ENTRY(reset)

SECTIONS {
  .text : {
    /* Only the processor reads the vector table, so --gc-sections would drop it. */
    KEEP(*(.vectors))
    *(.text .text.* .rodata .rodata.*)
    . = ALIGN(4);
  } > FLASH

  .data : {
    data_start = .;
    *(.data .data.*)
    data_end = .;
  } > RAM AT > FLASH
  data_in_flash = LOADADDR(.data);

  .bss (NOLOAD) : {
    bss_start = .;
    *(.bss .bss.*)
    bss_end = .;
  } > RAM
  stack_top = ORIGIN(RAM) + LENGTH(RAM);

  /DISCARD/ : { *(.ARM.exidx .ARM.exidx.*) }
}
