#!/usr/bin/env bash
# Builds the virtual bench's firmware. This is the one place that knows the compiler's flags.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

usage() {
    cat >&2 <<'END'
usage: build.sh PROGRAM OUTPUT... [--model MODEL] [--ram] [--origin ADDRESS] [GCC_FLAG...]
       build.sh prebuilt

  PROGRAM   a file in programs/, without its .c
  OUTPUT    a path ending in .elf, .hex or .bin
  --model   f407 (default), h743, g071, or n657, which always runs from RAM
  --ram     link for RAM instead of flash
  --origin  address of the vector table (default: the start of that memory)
  GCC_FLAG  one word each, such as -O2 or -DAFTER_MS=500; overrides the defaults.
            A path ending in .c or .S is compiled too
  prebuilt  rebuild the images in prebuilt/
END
    exit 2
}

fail() {
    echo "build.sh: $1" >&2
    exit 2
}

build() {
    local source=$here/programs/$1.c model=f407 runs_from_ram=0 origin='' outputs=() flags=(-Og)
    [[ -f $source ]] || fail "no program named '$1' in $here/programs"
    shift
    while (($#)); do
        case $1 in
            --model) (($# > 1)) || usage; model=$2; shift ;;
            --origin) (($# > 1)) || usage; origin=$2; shift ;;
            --ram) runs_from_ram=1 ;;
            -* | *.c | *.S) flags+=("$1") ;;
            *.elf | *.hex | *.bin) outputs+=("$1") ;;
            *) fail "'$1' does not end in .elf, .hex or .bin" ;;
        esac
        shift
    done
    ((${#outputs[@]})) || usage

    # The emulator has no double-precision FPU and none of Armv8.1-M's instructions, so the H7
    # and the N6 are built for less than their cores can do.
    local cpu ram_start stack_top
    case $model in
        f407)
            cpu=(-mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard)
            ram_start=0x20000000 stack_top=0x20020000 ;;
        h743)
            cpu=(-mcpu=cortex-m7 -mfpu=fpv5-sp-d16 -mfloat-abi=hard)
            ram_start=0x24000000 stack_top=0x24080000 ;;
        n657)
            cpu=(-march=armv8-m.main+dsp+fp -mfloat-abi=hard)
            ram_start=0x34180400 stack_top=0x341C0000 runs_from_ram=1 ;;
        g071)
            cpu=(-mcpu=cortex-m0plus)
            ram_start=0x20000000 stack_top=0x20008000 ;;
        *) fail "no model named '$model': choose f407, h743, n657 or g071" ;;
    esac
    if [[ -z $origin ]]; then
        if ((runs_from_ram)); then origin=$ram_start; else origin=0x08000000; fi
    fi

    # --nmagic keeps the ELF header out of the first segment when the origin is inside a page.
    arm-none-eabi-gcc -mthumb "${cpu[@]}" "-DMODEL_$model" -std=gnu11 -g -Wall -Wextra -Werror \
        -ffunction-sections -fdata-sections -nostartfiles --specs=nosys.specs -I "$here" \
        -Wl,--gc-sections,--nmagic,--no-warn-rwx-segments \
        "-Wl,--defsym=image_origin=$origin,--defsym=runs_from_ram=$runs_from_ram" \
        "-Wl,--defsym=ram_start=$ram_start,--defsym=stack_top=$stack_top" -T "$here/image.ld" \
        "${flags[@]}" "$here/startup.c" "$here/board.c" "$source" -lm -o "$scratch/image.elf"

    local output
    for output in "${outputs[@]}"; do
        case $output in
            *.elf) cp "$scratch/image.elf" "$output" ;;
            *.hex) arm-none-eabi-objcopy -O ihex "$scratch/image.elf" "$output" ;;
            *.bin) arm-none-eabi-objcopy -O binary "$scratch/image.elf" "$output" ;;
        esac
        chmod a-x "$output"
    done
}

# HEX holds no paths or dates, so one compiler version always gives the same files.
prebuilt() {
    local model
    for model in f407 h743 g071; do
        build factory "$here/prebuilt/factory_$model.hex" --model "$model"
    done
    build hello "$here/prebuilt/hello.hex"
    build hello "$here/prebuilt/hello_v2.hex" '-DBANNER="hello again, version 2"'
    build crash "$here/prebuilt/crash.hex"
    build habits "$here/prebuilt/gives_up.hex" -DHABIT=gives_up
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

case ${1:---help} in
    -*) usage ;;
    prebuilt) prebuilt ;;
    *) build "$@" ;;
esac
