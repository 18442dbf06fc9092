/* crash.c with nothing on the console. */
#define SILENT
#include "crash.c"
