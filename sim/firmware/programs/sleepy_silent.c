/* sleepy.c with nothing on the console. */
#define SILENT
#include "sleepy.c"
