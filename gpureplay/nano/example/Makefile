# make && gpureplay run -- ./main
# make firmware.elf && gpureplay run --firmware firmware.elf
# Exporting again replaces this folder, so work on a copy beside it.

CFLAGS ?= -O2 -Wall -Wextra
AARCH64_CC ?= python3 -m ziglang cc -target aarch64-freestanding-none -mcpu=generic-neon-fp_armv8

BOARD := ../ports/baremetal
SHARED := ../nano.c example.h ../recording.nano $(wildcard ../*.h ../parts/*)

main: main.c ../ports/emulator.c $(SHARED)
	$(CC) $(CFLAGS) -I.. -I../ports $(filter-out ../parts/%,$(filter %.c,$^)) -o $@

firmware.elf: firmware.c $(SHARED) $(wildcard $(BOARD)/*)
	$(AARCH64_CC) -Os -ffreestanding -nostdlib -static -fno-pic -fno-stack-protector -I.. -I../ports \
		-T $(BOARD)/firmware.ld $(BOARD)/start.S firmware.c ../nano.c -o $@

clean:
	rm -f main firmware.elf

.PHONY: clean
