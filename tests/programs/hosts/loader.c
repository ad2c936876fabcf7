/* loader FLAGS [LIBRARY FUNCTION]...: loads each in turn, runs it, and unloads it. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    for (int i = 2; i + 1 < argc; i += 2) {
        void *library = dlopen(argv[i], (int)strtol(argv[1], NULL, 10));
        long (*function)(void) = library ? (long (*)(void))dlsym(library, argv[i + 1]) : NULL;
        if (!function) {
            return 1;
        }
        printf("sum %ld\n", function());
        dlclose(library);
    }
    return 0;
}
