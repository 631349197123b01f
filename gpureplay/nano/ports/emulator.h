/* The port for a program that `gpureplay run` starts, on any Linux machine. */
#ifndef EMULATOR_H
#define EMULATOR_H

#include "nano.h"

/* Takes the emulated GPU until the process ends. Gives NULL, and says why, if it cannot. */
struct nano_port *nano_emulator_port(void);

#endif
