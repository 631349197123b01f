#include "nano.c"
#include "session.c"

#ifndef NANO_PINNED_SHA256
#error "a recording can copy its weights to its output, so export these sources with --pin"
#endif
