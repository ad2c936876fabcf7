/* Turns addresses into a file and an offset, which mean the same outside this process. */
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

#include "preload.h"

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

/* A file that was deleted keeps its name: the recorder has its own way to the contents. */
static uint32_t number_of_object(struct session *session, const char *name)
{
    static const char deleted[] = " (deleted)";
    char path[PATH_MAX] = "";
    if (*name) {
        return module_number(session, realpath(name, path) ? path : name);
    }
    ssize_t length = readlink("/proc/thread-self/exe", path, sizeof path - 1);
    ssize_t stem = length - (ssize_t)strlen(deleted);
    if (stem > 0 && strcmp(path + stem, deleted) == 0) {
        path[stem] = '\0';
    }
    return module_number(session, path);
}

struct search {
    struct session *session;
    void *const *addresses;
    struct stack_frame *frames;
    size_t n;
};

static int place_frames(struct dl_phdr_info *object, size_t size, void *data)
{
    const struct search *search = data;
    uint32_t module = UNKNOWN_MODULE;
    (void)size;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        for (size_t i = 0; segment->p_type == PT_LOAD && i < search->n; i++) {
            uintptr_t address = (uintptr_t)search->addresses[i] - object->dlpi_addr;
            if (address - segment->p_vaddr >= segment->p_memsz) {
                continue;
            }
            if (module == UNKNOWN_MODULE) {
                module = number_of_object(search->session, object->dlpi_name);
            }
            search->frames[i] = (struct stack_frame){module, address};
        }
    }
    return 0;
}

void modules_locate(struct session *session, void *const *addresses, struct stack_frame *frames,
                    size_t n)
{
    for (size_t i = 0; i < n; i++) {
        frames[i] = (struct stack_frame){UNKNOWN_MODULE, (uintptr_t)addresses[i]};
    }
    dl_iterate_phdr(place_frames, &(struct search){session, addresses, frames, n});
}
