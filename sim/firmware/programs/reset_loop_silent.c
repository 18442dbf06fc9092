/* reset_loop.c with nothing on the console. */
#define SILENT
#include "reset_loop.c"
