# Opens one probe, and leaves the target as it is. Whatever a user or a device wrote comes in variables of the
# environment, and is never evaluated, apart from the user's own config file.

proc w_setting {name} {
    return [env "WITNESS_$name" ""]
}

proc w_close_ports {} {
    gdb_port disabled
    telnet_port disabled
    tcl_port pipe
}

proc w_choose_adapter {} {
    adapter driver [w_setting DRIVER]
    if {[w_setting DRIVER] eq "st-link"} {
        st-link vid_pid 0x0483 [w_setting PRODUCT]
        if {[w_setting SERVER_PORT] ne ""} {
            st-link backend tcp [w_setting SERVER_PORT]
        }
    }
    if {[w_setting SERIAL] ne ""} {
        adapter serial [w_setting SERIAL]
    }
    transport select [w_setting TRANSPORT]
}

# A config file is often written for a session of its own: it names a transport, and may start OpenOCD.
proc w_load_config {path} {
    rename init w_init
    proc init {} {}
    rename "transport select" w_select
    proc "transport select" {args} {
        if {[w_setting DRIVER] ne ""} {
            return [w_setting TRANSPORT]
        }
        return [w_select {*}$args]
    }
    # That file asks for a driver which has no plain access to memory.
    rename find w_find
    proc find {name} {
        if {[string match "interface/stlink*" $name]} {
            set name interface/stlink-dap.cfg
        }
        return [w_find $name]
    }
    add_script_search_dir [file dirname $path]
    uplevel #0 [list source $path]
    foreach hook {init_targets init_board} {
        uplevel #0 $hook
        proc $hook {} {}
    }
    set ::post_init_commands {}
    rename init ""
    rename w_init init
}

# The config file's targets are never examined, so none of their events runs.
proc w_find_dap {} {
    set found [lindex [dap names] 0]
    foreach target [lreverse [target names]] {
        $target configure -defer-examine -gdb-port disabled
        if {[$target cget -type] eq "cortex_m"} {
            set found [$target cget -dap]
        }
    }
    if {$found ne ""} {
        return $found
    }
    if {[using_jtag]} {
        jtag newtap witness cpu -irlen 4 -ircapture 0x1 -irmask 0xf
        jtag newtap witness bs -irlen 5
    } else {
        swd newdap witness cpu -irlen 4
    }
    dap create witness.dap -chain-position witness.cpu
    return witness.dap
}

# Whether the config file describes a chip of another maker, where an STM32's registers may be anything.
proc w_is_foreign {} {
    foreach target [target names] {
        if {[string match -nocase "*stm32*" $target]} {
            return 0
        }
    }
    foreach bank [flash list] {
        if {[string match "*stm32*" $bank]} {
            return 0
        }
    }
    return [expr {[llength [target names]] > 0}]
}

# Banks cannot be added later, and none is probed until it is named.
proc w_declare_banks {} {
    foreach {driver second} {stm32f1x 0x08080000 stm32f2x "" stm32h5x "" stm32h7x 0x08100000 stm32l4x "" stm32lx 0} {
        catch {flash bank witness.$driver.0 $driver 0x08000000 0 0 0 witness.core}
        if {$second ne ""} {
            catch {flash bank witness.$driver.1 $driver $second 0 0 0 witness.core}
        }
    }
}

proc w_open {} {
    if {[info commands "adapter serial"] eq ""} {
        error "this OpenOCD is too old"
    }
    w_close_ports
    if {[w_setting DRIVER] ne ""} {
        w_choose_adapter
    }
    adapter speed [w_setting KHZ]
    reset_config srst_only srst_nogate
    if {[w_setting CONFIG] ne "" && [catch {w_load_config [w_setting CONFIG]} problem]} {
        error "the config file failed: $problem"
    }
    w_close_ports
    if {[w_setting KHZ_IS_SET] ne ""} {
        adapter speed [w_setting KHZ]
    }
    if {[w_setting UNDER_RESET] ne ""} {
        reset_config srst_nogate connect_assert_srst
    }
    set ::w_foreign [w_is_foreign]
    set ::w_dap [w_find_dap]
    target create witness.core cortex_m -dap $::w_dap -ap-num [w_setting ACCESS_PORT] -defer-examine
    target create witness.memory mem_ap -dap $::w_dap -ap-num [w_setting ACCESS_PORT]
    w_declare_banks
    init
    # A poll would take DHCSR's reset bit, and halt a core that has locked up.
    poll off
}

if {[catch w_open problem]} {
    if {[w_setting UNDER_RESET] ne ""} {
        catch {adapter deassert srst}
    }
    puts stderr "Error: $problem"
    shutdown error
}
