/* Kbuild compiles only the files in its own folder. */
#include "nano.c"
#include "session.c"
