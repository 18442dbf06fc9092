# The steps that a request is made of. A request runs to its end even if its sender dies, so whatever must not be
# left half done, such as a reset or a flash write, is one request.

set w_reset_bit 0
set w_debug_was_off 0
set w_is_guarding 0
set w_undo {}
set w_reason 0

# Answers with a line for each step, up to the first that fails. A result would be copied to the log.
proc w_run {args} {
    foreach step $args {
        set has_failed [catch {{*}$step} result]
        # With no sender left to read it this fails, which must not part an erase from its write.
        catch {puts "[lindex {ok failed} [expr {$has_failed != 0}]] [string map {\n { } \x1a { }} $result]"}
        if {$has_failed} {
            break
        }
    }
    flush stdout
    return ""
}

proc w_describe {} {
    # Not every adapter has a clock.
    catch {adapter speed} speed
    return "$::w_foreign [lindex [split $speed] 2]"
}

proc w_set_bus_flags {bits mask} {
    $::w_dap apsel [w_setting ACCESS_PORT]
    $::w_dap apcsw $bits $mask
    return ""
}

proc w_word {address} {
    return [witness.memory read_memory $address 32 1]
}

proc w_write {address width args} {
    witness.memory write_memory $address $width $args
}

# DHCSR for our own use. Its reset bit is kept for the next read that was asked for.
proc w_status {} {
    set status [w_word 0xE000EDF0]
    set ::w_reset_bit [expr {$::w_reset_bit | ($status & 0x02000000)}]
    return $status
}

proc w_still_halted {} {
    set status [w_status]
    if {$status & 0x02000000} {
        error "reset"
    }
    return $status
}

proc w_read {address count} {
    set words [witness.memory read_memory $address 32 $count]
    set index [expr {(0xE000EDF0 - $address) / 4}]
    if {$::w_reset_bit && $index >= 0 && $index < $count} {
        lset words $index [format 0x%x [expr {[lindex $words $index] | $::w_reset_bit}]]
        set ::w_reset_bit 0
    }
    return $words
}

# Nothing is written over a link that gives false words.
proc w_expect_core {} {
    set cpuid [w_word 0xE000ED00]
    if {($cpuid >> 24 != 0x41 && $cpuid >> 24 != 0x63) || ($cpuid & 0xCC000) != 0xCC000} {
        error "false data"
    }
    return ""
}

# For a word that is to be written back. An H7 can wake just after giving its sleeping word, which DEMCR can also hold.
proc w_true_word {address} {
    for {set round 0} {$round < 4} {incr round} {
        set word [w_word $address]
        w_expect_core
        if {$word != 0x01010001} {
            break
        }
    }
    return $word
}

proc w_control {bits} {
    w_write 0xE000EDF0 32 [expr {0xA05F0000 | $bits}]
}

proc w_halts_within {milliseconds} {
    set end [expr {[ms] + $milliseconds}]
    while {[catch w_status status] || !($status & 0x20000)} {
        if {[ms] > $end} {
            return 0
        }
        sleep 1
    }
    return 1
}

proc w_owe_debug_off {} {
    set ::w_debug_was_off 1
    return ""
}

proc w_halt {} {
    set status [w_status]
    if {$status & 0x20000} {
        return ""
    }
    if {!($status & 1)} {
        w_owe_debug_off
    }
    w_control 3
    if {![w_halts_within 500]} {
        error "not halted"
    }
    return ""
}

# Lets the core run, with breakpoints armed.
proc w_go {} {
    set ::w_reason 0
    w_write 0xE000ED30 32 0x1F
    w_control 1
}

# Lets it run, with C_DEBUGEN as the halt found it.
proc w_resume {} {
    if {[w_status] & 0x20000} {
        w_write 0xE000ED30 32 0x1F
        w_control [expr {!$::w_debug_was_off}]
    } elseif {$::w_debug_was_off} {
        w_control 0
    }
    set ::w_debug_was_off 0
    return ""
}

# One instruction, or the entry to a handler. A core that does not come back has fallen asleep.
proc w_step {} {
    set ::w_reason 0
    w_write 0xE000ED30 32 0x1F
    w_control 5
    w_halts_within 100
    w_control 3
}

# DFSR, which is then cleared so that it cannot be taken for a later halt's. It is kept until the core goes on, as the
# wait for this answer may have been given up.
proc w_take_reason {} {
    set ::w_reason [expr {$::w_reason | [w_word 0xE000ED30]}]
    w_write 0xE000ED30 32 0x1F
    return [format 0x%x $::w_reason]
}

# One read has DHCSR, with S_REGRDY, and then DCRDR.
proc w_register {selector} {
    w_write 0xE000EDF4 32 $selector
    for {set try 0} {$try < 10} {incr try} {
        lassign [witness.memory read_memory 0xE000EDF0 32 3] status unused value
        set ::w_reset_bit [expr {$::w_reset_bit | ($status & 0x02000000)}]
        if {($status & 0x30000) == 0x30000} {
            return $value
        }
    }
    error "not halted"
}

proc w_set_register {selector value} {
    w_write 0xE000EDF8 32 $value
    w_write 0xE000EDF4 32 [expr {0x10000 | $selector}]
    if {([w_status] & 0x30000) != 0x30000} {
        error "not halted"
    }
    return ""
}

# The file outlasts this process, so a catch that a lost link left behind is not taken for the owner's.
proc w_end_catch {} {
    if {[file exists catching]} {
        w_change_bits 0xE000EDFC 0 1
        file delete catching
    }
    return ""
}

# Takes out what a lost link has left set, and lets go a core that it has halted. That can be as late as now: a probe
# keeps the reset pin low if OpenOCD dies just then.
proc w_end_lost_catch {} {
    w_end_catch
    if {!$::w_is_guarding && [file exists armed]} {
        w_disarm
    }
    if {[w_word 0xE000ED30] & 0xE} {
        w_resume
    }
    return ""
}

# A write to an H7 that has just fallen asleep is lost with no error.
proc w_clear_catches {catches} {
    w_change_bits 0xE000EDFC 0 $catches
    if {[w_true_word 0xE000EDFC] & $catches} {
        error "false data"
    }
}

proc w_disarm {} {
    source armed
    file delete armed
}

# Has the next reset halt the core. Returns DHCSR as it was.
proc w_catch_reset {} {
    w_expect_core
    set status [w_status]
    set demcr [w_word 0xE000EDFC]
    if {!($demcr & 1)} {
        close [open catching w]
    }
    if {!($status & 1)} {
        w_control 1
    }
    w_write 0xE000ED30 32 0x1F
    w_write 0xE000EDFC 32 [expr {$demcr | 1}]
    return $status
}

proc w_is_caught {milliseconds} {
    set end [expr {[ms] + $milliseconds}]
    while {[catch {w_word 0xE000ED30} reason] || !($reason & 8)} {
        if {[ms] > $end} {
            return 0
        }
        sleep 1
    }
    return [w_halts_within 100]
}

# The pin comes first: it gets in when the program keeps the debugger out, and it sets no software-reset flag.
# Returns whether the core was caught at its reset vector, and whether C_DEBUGEN is on only for our sake.
proc w_reset {by_pin} {
    set before {}
    set is_caught 0
    if {$by_pin && ![catch {adapter assert srst}]} {
        sleep 2
        # The first access after a lost link only reconnects.
        if {[catch w_catch_reset before] && [catch w_catch_reset before]} {
            set before {}
        }
        adapter deassert srst
        if {$before ne ""} {
            # With no reset bit while the pin was low, it is probably not wired.
            set is_caught [w_is_caught [expr {$before & 0x02000000 ? 500 : 20}]]
        }
    }
    if {!$is_caught} {
        set now [w_catch_reset]
        if {$before eq ""} {
            set before $now
        }
        catch {w_write 0xE000ED0C 32 0x05FA0004}
        set is_caught [w_is_caught 500]
    }
    w_end_catch
    w_write 0xE000ED30 32 0x1F
    if {!($before & 1)} {
        w_owe_debug_off
    }
    return [list $is_caught $::w_debug_was_off]
}

# For a part whose debug port is shut until its boot ROM has run.
proc w_pulse_reset {} {
    adapter assert srst
    sleep 2
    adapter deassert srst
    set end [expr {[ms] + 2000}]
    while {[catch w_expect_core] && [ms] < $end} {
        sleep 5
    }
    return ""
}

# Runs a script with OpenOCD's own idea of the core, which only its flash drivers need. Examining overwrites DEMCR.
proc w_with_core {script} {
    set demcr [w_true_word 0xE000EDFC]
    w_status
    close [open examining w]
    set has_failed [catch {
        witness.core arp_examine
        witness.core arp_poll
        w_write 0xE000EDFC 32 $demcr
        uplevel 1 $script
    } result]
    if {![catch {w_write 0xE000EDFC 32 $demcr}]} {
        file delete examining
    }
    if {$has_failed} {
        error $result
    }
    return $result
}

# Only some parts have a second bank.
proc w_survey_flash {driver work_area work_area_size} {
    witness.core configure -work-area-phys $work_area -work-area-size $work_area_size -work-area-backup 0
    w_with_core {
        set banks [flash info witness.$driver.0 sectors]
        if {![catch {flash info witness.$driver.1 sectors} second]} {
            append banks " " $second
        }
        set banks
    }
}

proc w_erase {bank first last} {
    w_with_core {flash erase_sector $bank $first $last}
}

proc w_program {bank file offset} {
    w_with_core {flash write_bank $bank $file $offset}
}

proc w_start_trace {base core_hz pin_hz file} {
    if {[info commands witness.swo] eq ""} {
        tpiu create witness.swo -dap $::w_dap -ap-num [w_setting ACCESS_PORT] -baseaddr $base
    }
    witness.swo configure -protocol uart -formatter 0 -traceclk $core_hz -pin-freq $pin_hz -output $file
    witness.swo enable
}

proc w_end_trace {} {
    witness.swo disable
}

proc w_change_bits {address set clear} {
    w_write $address 32 [expr {([w_true_word $address] & ~$clear) | $set}]
}

# DBGMCU can read as zeros while the core sleeps, so a zero counts only if it is read twice between readings of the ID.
proc w_set_debug_bits {unit bits} {
    set control [expr {$unit + 4}]
    for {set round 0} {$round < 8} {incr round} {
        set before [w_word $unit]
        set word [w_true_word $control]
        if {$word != 0 || ($before != 0 && [w_word $unit] != 0 && [w_word $control] == 0 && [w_word $unit] != 0)} {
            return [w_write $control 32 [expr {$word | $bits}]]
        }
    }
    error "false data"
}

# OpenOCD just exits when its input closes, which would leave a held core halted with breakpoints set. So while a
# core is held, requests are read here, a line each.
proc w_guard {} {
    set ::w_is_guarding 1
    set ::w_free_catches 0xFFF
    catch {set ::w_free_catches [expr {0xFFF & ~[w_true_word 0xE000EDFC]}]}
    w_on_loss
    stdin ndelay 0
    while {$::w_is_guarding} {
        puts -nonewline "\x1a"
        catch {flush stdout}
        if {[gets stdin request] < 0} {
            foreach step $::w_undo {
                catch {{*}$step}
            }
            catch w_disarm
            catch w_resume
            break
        }
        catch {{*}$request}
    }
    return ""
}

# The file is for the next process, if this one is killed. RAM may be another program's by then, so it is left out.
proc w_on_loss {args} {
    set ::w_undo $args
    set file [open armed w]
    foreach step $args {
        if {[lindex $step 0] eq "w_write" && [lindex $step 1] >> 16 == 0xE000} {
            puts $file $step
        }
    }
    puts $file "w_clear_catches $::w_free_catches"
    close $file
    return ""
}

proc w_end_guard {} {
    set ::w_undo {}
    set ::w_is_guarding 0
    file delete armed
    return ""
}
