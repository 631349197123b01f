# In OP-TEE's folder: make --eval='core-platform-subdirs := PATH/ports/optee' ...
srcs-y += core.c port.c pta.c board_qemu.c
incdirs-y += .. ../..
cflags-core.c-y += -Wno-switch-default
