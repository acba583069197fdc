// Calls run, which is in loader.c or client.c, for each series of steps.
#include <string.h>

void run(char **steps);

#ifdef OWN_ASAN_OPTIONS
__attribute__((visibility("default"))) const char *__asan_default_options(void) {
    return "detect_leaks=0:exitcode=7";
}
#endif

int main(int count, char **arguments) {
    for (int i = 0; i < count; i++)
        if (i == 0 || strcmp(arguments[i], "then") == 0)
            run(arguments + i + 1);
    return 0;
}
