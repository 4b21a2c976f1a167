"""Links a header for a board, and runs it in an emulator.

It needs gcc-arm-none-eabi with newlib, gcc-avr with avr-libc, simavr, and Unicorn.
"""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

SMALL = ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
BARE = ["-mthumb", "-nostartfiles", "--specs=nano.specs", "-Wl,-e,entry,-Ttext=0x1000"]
COMPILERS = {
    "cortex-m0": ["arm-none-eabi-gcc", "-mcpu=cortex-m0", *BARE],
    "cortex-m4": ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mfloat-abi=hard", *BARE],
    "avr": ["avr-gcc", "-mmcu=atmega328p", "-std=gnu99"],
}
# What a firmware does with a model. The same with NOTHING is the image that it grows from.
USE = """#include "model.h"
const void *volatile name;
#ifdef NOTHING
int entry(const void *features, void *shares) { name = features; return shares != 0; }
#else
int entry(const void *features, void *shares)
{
    const int best = model_predict(features, shares);
    name = model_labels[best];
    return best;
}
#endif
#ifdef __AVR__
const void *volatile given;
int main(void) { return entry(given, (void *)given); }
#endif
"""
ON_AVR = """#include <avr/io.h>
#include <avr/interrupt.h>
#include <avr/sleep.h>
#include "model.h"
static const int16_t rows[][MODEL_N_FEATURES] PROGMEM = {ROWS};
static void put(char letter) { while (!(UCSR0A & 1 << UDRE0)); UDR0 = letter; }
static void say(unsigned value)
{
    put('<');
    for (int at = 12; at >= 0; at -= 4) put("0123456789abcdef"[value >> at & 15]);
    put('\\n');
}
extern uint8_t __heap_start;
static volatile unsigned laps;
ISR(TIMER1_OVF_vect) { laps++; }
int main(void)
{
    int16_t row[MODEL_N_FEATURES];
    uint8_t shares[MODEL_N_CLASSES];
    UCSR0B = 1 << TXEN0; TIMSK1 = 1 << TOIE1; sei();
    say(model_self_test());
    for (unsigned at = 0; at < sizeof rows / sizeof *rows; at++) {
        memcpy_P(row, rows[at], sizeof row);
        uint8_t *const top = (uint8_t *)SP, *used = &__heap_start;
        for (volatile uint8_t *next = used; next < top; next++) *next = 0xa5;
        TCNT1 = laps = 0; TCCR1B = 1;
        const int best = model_predict(row, shares);
        const unsigned ticks = TCNT1;
        TCCR1B = 0;
        while (*used == 0xa5) used++;
        say(top - used); say(laps); say(ticks); say(best);
        for (int own = 0; own < MODEL_N_CLASSES; own++) say(shares[own]);
    }
    say(0); say(0); cli(); sleep_mode();
}
"""
CODE, RAM, END = 0x1000, 0x2000_0000, 0x100


@dataclass(frozen=True)
class Run:
    """`work` is instructions on ARM and cycles on AVR: a mean over the rows."""

    classes: np.ndarray
    shares: np.ndarray
    work: float
    stack: int = 0


def output(*command: str, folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout + done.stderr


def _link(header: str, source: str, device: str, folder: Path, *flags: str) -> int:
    """The bytes of flash that main.elf takes."""
    (folder / "model.h").write_text(header, "utf-8")
    (folder / "main.c").write_text(source, "ascii")
    compiler = COMPILERS[device]
    output(*compiler, "-Os", *SMALL, *flags, "main.c", "-o", "main.elf", "-lm", folder=folder)
    sizes = output(compiler[0].replace("gcc", "size"), "main.elf", folder=folder)
    return sum(map(int, sizes.splitlines()[1].split()[:2]))


def added_flash(header: str, device: str, *flags: str) -> int:
    """By how much the linked image grows."""
    with tempfile.TemporaryDirectory() as place:
        without = _link(header, USE, device, Path(place), *flags, "-DNOTHING")
        return _link(header, USE, device, Path(place), *flags) - without


def on_arm(header: str, device: str, rows: np.ndarray, n_classes: int, n_counted: int = 20) -> Run:
    """Instructions are counted on the first rows. Float rows give float shares."""
    from unicorn import UC_ARCH_ARM, UC_HOOK_CODE, UC_MODE_MCLASS, UC_MODE_THUMB, Uc
    from unicorn import arm_const as arm

    with tempfile.TemporaryDirectory() as place:
        _link(header, USE, device, folder := Path(place))
        copy = "arm-none-eabi-objcopy", "-O", "binary", "-j", ".text", "-j", ".rodata"
        output(*copy, "main.elf", "main.bin", folder=folder)
        symbols = output("arm-none-eabi-nm", "main.elf", folder=folder)
        image = (folder / "main.bin").read_bytes()
    entry = int(re.search(r"(\w+) T entry", symbols)[1], 16)
    board, count = Uc(UC_ARCH_ARM, UC_MODE_THUMB | UC_MODE_MCLASS), [0]
    board.ctl_set_cpu_model(getattr(arm, f"UC_CPU_ARM_{device.upper().replace('-', '_')}"))
    board.mem_map(0, 2**21)
    board.mem_map(RAM, 2**18)
    board.mem_write(CODE, image)
    counter = board.hook_add(UC_HOOK_CODE, lambda *_: count.__setitem__(0, count[0] + 1))
    kind, answers, top = np.dtype("f4" if rows.dtype.kind == "f" else "u1"), [], RAM + 2**18
    board.mem_write(top - 2**16, b"\xa5" * 2**16)
    for number, row in enumerate(rows):
        if number == n_counted:
            board.hook_del(counter)
        board.mem_write(RAM, row.tobytes())
        given = {"R0": RAM, "R1": RAM + 2**16, "SP": top, "LR": END | 1}
        for register, value in given.items():
            board.reg_write(getattr(arm, f"UC_ARM_REG_{register}"), value)
        board.emu_start(entry | 1, END)
        shares = np.frombuffer(board.mem_read(RAM + 2**16, kind.itemsize * n_classes), kind)
        answers.append((board.reg_read(arm.UC_ARM_REG_R0), shares))
    stack = len(bytes(board.mem_read(top - 2**16, 2**16)).lstrip(b"\xa5"))
    return Run(
        *map(np.array, zip(*answers, strict=True)), count[0] / min(len(rows), n_counted), stack
    )


def on_avr(header: str, rows: np.ndarray, n_classes: int) -> Run:
    """On an ATmega328, whose flash holds the rows too. The self test must pass."""
    table = ", ".join("{" + ", ".join(map(str, row)) + "}" for row in rows.tolist())
    with tempfile.TemporaryDirectory() as place:
        _link(header, ON_AVR.replace("ROWS", table), "avr", folder := Path(place))
        said = output("simavr", "-m", "atmega328p", "-f", "16000000", "main.elf", folder=folder)
    passed, *values = (int(one, 16) for one in re.findall(r"<([0-9a-f]{4})", said))
    if passed != 1:
        raise RuntimeError("The self test failed.")
    lines = np.reshape(values[: len(rows) * (4 + n_classes)], (len(rows), -1))
    return Run(lines[:, 3], lines[:, 4:], np.mean(lines[:, 1:3] @ [2**16, 1]), max(lines[:, 0]))
