/* Turns addresses into a file and an offset, which mean the same outside this process. */
#include <stdlib.h>
#include <unistd.h>

#include "objects.h"
#include "preload.h"

static char program[PATH_MAX];

uint32_t module_number(struct session *session, const char *path)
{
    for (uint32_t i = 0; i < session->n_modules && i < MAX_MODULES; i++) {
        if (session->modules[i].ready && strcmp(session->modules[i].path, path) == 0) {
            return i;
        }
    }
    uint32_t index = *path ? session->n_modules++ : MAX_MODULES;
    if (index >= MAX_MODULES) {
        return UNKNOWN_MODULE;
    }
    memcpy(session->modules[index].path, path, strnlen(path, PATH_MAX - 1));
    session->modules[index].ready = true;
    return index;
}

/* Finds the program's path at start-up, before the program can change its root. A deleted file
 * keeps its old name, since the recorder has its own way to the contents. */
__attribute__((constructor)) static void find_program(void)
{
    static const char deleted[] = " (deleted)";
    int saved = errno;
    ssize_t length = *program ? 0 : readlink("/proc/thread-self/exe", program, sizeof program - 1);
    ssize_t stem = length - (ssize_t)strlen(deleted);
    if (stem > 0 && strcmp(program + stem, deleted) == 0) {
        program[stem] = '\0';
    }
    errno = saved;
}

static uint32_t number_of_object(struct session *session, const char *name)
{
    char path[PATH_MAX];
    if (*name) {
        return module_number(session, realpath(name, path) ? path : name);
    }
    find_program(); /* another library's constructor may make a call before ours has run */
    return module_number(session, program);
}

void modules_locate(struct session *session, void *const *addresses, struct stack_frame *frames,
                    size_t n)
{
    struct object object;
    const char *last_name = NULL;
    uint32_t module = UNKNOWN_MODULE;
    for (size_t i = 0; i < n; i++) {
        uintptr_t address = (uintptr_t)addresses[i];
        if (!object_at(address, &object)) {
            frames[i] = (struct stack_frame){UNKNOWN_MODULE, address};
            continue;
        }
        if (object.name != last_name) {
            last_name = object.name;
            module = number_of_object(session, object.name);
        }
        frames[i] = (struct stack_frame){module, address - object.bias};
    }
}
