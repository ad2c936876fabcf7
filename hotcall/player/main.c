/* callfold-replay IMAGE RESULT: runs a memory image, and writes it to RESULT as the run left it. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "player.h"

struct image_header *image;

_Noreturn void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vdprintf(2, format, arguments);
    va_end(arguments);
    _Exit(1);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fail("callfold-replay is run by `callfold replay`\n");
    }
    struct stat file;
    FILE *input = fopen(argv[1], "rb");
    if (!input || fstat(fileno(input), &file)) {
        fail("cannot read %s: %s", argv[1], strerror(errno));
    }
    size_t size = (size_t)file.st_size;
    /* The image is read into anonymous memory rather than mapped from its file, so that no page
     * fault lands in the measurement. */
    image = mmap((void *)IMAGE_ADDRESS, size, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (image != (void *)IMAGE_ADDRESS || fread(image, 1, size, input) != size) {
        fail("cannot load %s: %s", argv[1], strerror(errno));
    }
    fclose(input);

    run_ops(image->ops, NULL, NULL);
    enclaves_close();

    FILE *output = fopen(argv[2], "wb");
    if (!output || fwrite(image, 1, size, output) != size || fclose(output)) {
        fail("cannot write %s: %s", argv[2], strerror(errno));
    }
    return 0;
}
