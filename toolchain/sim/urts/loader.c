/* Creates and destroys enclaves: each is a shared library of its own, with a heap and stacks. */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "enclave.h"
#include "sgx_urts.h"

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
/* The list of this process's enclaves. It is exported so that the recorder can find their
 * memory. */
EXPORT struct enclave *callfold_sim_enclaves;
static uint32_t last_number = 1;

/* As on hardware, a forked child keeps its parent's enclaves. */
static void in_child(void)
{
    lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    loading = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (struct enclave *enclave = callfold_sim_enclaves; enclave; enclave = enclave->next) {
        memory_after_fork(enclave);
    }
}

__attribute__((constructor)) static void watch_fork(void)
{
    pthread_atfork(NULL, NULL, in_child);
}

struct enclave *enclave_find(sgx_enclave_id_t id)
{
    pthread_rwlock_rdlock(&lock);
    struct enclave *enclave = callfold_sim_enclaves;
    while (enclave && enclave->id != id) {
        enclave = enclave->next;
    }
    if (enclave) {
        enclave->references++;
    }
    pthread_rwlock_unlock(&lock);
    return enclave;
}

static void unload(struct enclave *enclave)
{
    struct shared_state *shared = enclave->shared;
    if (shared && memory_detach(enclave) && shared->entered && !shared->crashed &&
        !atomic_exchange(&shared->destructed, true)) {
        enclave->image->enter(&(struct sim_entry){.index = SIM_RUN_DESTRUCTORS});
    }
    dlclose(enclave->library);
    memory_unmap(enclave);
    free(enclave->debug_file);
    free(enclave);
}

void enclave_release(struct enclave *enclave)
{
    if (--enclave->references == 0) {
        unload(enclave);
    }
}

static bool is_loaded(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    if (library) {
        dlclose(library);
    }
    return library;
}

/* Loads a library from a fresh in-memory file. dlopen() would reuse a library that it already knows
 * by file or by name, while two enclaves must share nothing. So a descriptor number whose path is
 * taken is skipped too. */
static void *load_copy(const void *bytes, size_t size, int lowest_fd)
{
    void *library = NULL;
    char path[64];
    int file = memfd_create("enclave", MFD_CLOEXEC);
    int fd = fcntl(file, F_DUPFD_CLOEXEC, lowest_fd);
    close(file);
    if (fd < 0) {
        return NULL;
    }
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (is_loaded(path)) {
        close(fd);
        return load_copy(bytes, size, fd + 1);
    }
    if (write(fd, bytes, size) == (ssize_t)size) {
        library = dlopen(path, RTLD_NOW);
    }
    close(fd);
    return library;
}

/* Creates an enclave from a library's bytes. `path` is the file that they came from, or NULL. The
 * library is loaded from that file where possible, so that debuggers find its symbols. */
static sgx_status_t create(const char *path, const void *bytes, size_t size, bool is_debug,
                           sgx_enclave_id_t *id)
{
    /* A library that is no enclave must be refused before dlopen(), which would run its
     * constructors. */
    if (!memmem(bytes, size, SIM_IMAGE_SYMBOL, sizeof SIM_IMAGE_SYMBOL)) {
        return SGX_ERROR_INVALID_ENCLAVE;
    }
    pthread_mutex_lock(&loading);
    void *library = path && !is_loaded(path) ? dlopen(path, RTLD_NOW) : load_copy(bytes, size, 0);
    pthread_mutex_unlock(&loading);
    if (!library) {
        return SGX_ERROR_INVALID_ENCLAVE;
    }
    struct enclave *enclave = calloc(1, sizeof *enclave);
    if (!enclave) {
        dlclose(library);
        return SGX_ERROR_OUT_OF_MEMORY;
    }
    enclave->references = 1;
    enclave->library = library;
    enclave->image = dlsym(library, SIM_IMAGE_SYMBOL);
    bool is_compatible = enclave->image && enclave->image->version == SIM_VERSION;
    if (!is_compatible || !memory_map(enclave)) {
        unload(enclave);
        return is_compatible ? SGX_ERROR_OUT_OF_MEMORY : SGX_ERROR_INVALID_VERSION;
    }
    enclave->image->load(enclave->memory, enclave->memory_size);
    Dl_info loaded;
    if (is_debug && path && dladdr(enclave->image, &loaded)) {
        enclave->debug_file = strdup(path);
        enclave->debug_image = loaded.dli_fbase;
    }

    pthread_rwlock_wrlock(&lock);
    *id = enclave->id = (uint64_t)getpid() << 32 | ++last_number;
    enclave->next = callfold_sim_enclaves;
    callfold_sim_enclaves = enclave;
    pthread_rwlock_unlock(&lock);
    return SGX_SUCCESS;
}

static sgx_status_t create_from_file(const char *name, bool is_debug, sgx_enclave_id_t *id)
{
    char path[PATH_MAX];
    struct stat file;
    if (!name || !id) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    int fd = realpath(name, path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0) {
        return SGX_ERROR_ENCLAVE_FILE_ACCESS;
    }
    size_t size = fstat(fd, &file) ? 0 : (size_t)file.st_size;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED) {
        return SGX_ERROR_INVALID_ENCLAVE;
    }
    sgx_status_t status = create(path, bytes, size, is_debug, id);
    munmap(bytes, size);
    return status;
}

/* The simulator launches any enclave and has no optional features, so the functions below ignore
 * most of their parameters. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

EXPORT sgx_status_t sgx_create_enclave(const char *file_name, int debug, sgx_launch_token_t *token,
                                       int *token_updated, sgx_enclave_id_t *eid,
                                       sgx_misc_attribute_t *attributes)
{
    return create_from_file(file_name, debug, eid);
}

EXPORT sgx_status_t sgx_create_enclave_ex(const char *file_name, int debug,
                                          sgx_launch_token_t *token, int *token_updated,
                                          sgx_enclave_id_t *eid, sgx_misc_attribute_t *attributes,
                                          uint32_t features, const void *feature_data[32])
{
    return create_from_file(file_name, debug, eid);
}

EXPORT sgx_status_t sgx_create_enclave_from_buffer_ex(uint8_t *image, size_t size, int debug,
                                                      sgx_enclave_id_t *eid,
                                                      sgx_misc_attribute_t *attributes,
                                                      uint32_t features,
                                                      const void *feature_data[32])
{
    return image && eid ? create(NULL, image, size, debug, eid) : SGX_ERROR_INVALID_PARAMETER;
}

// NOLINTEND(misc-unused-parameters)

EXPORT sgx_status_t sgx_destroy_enclave(sgx_enclave_id_t eid)
{
    pthread_rwlock_wrlock(&lock);
    struct enclave **link = &callfold_sim_enclaves;
    while (*link && (*link)->id != eid) {
        link = &(*link)->next;
    }
    struct enclave *enclave = *link;
    if (enclave) {
        *link = enclave->next;
    }
    pthread_rwlock_unlock(&lock);
    if (!enclave) {
        return SGX_ERROR_INVALID_ENCLAVE_ID;
    }
    enclave->lost = true;
    enclave_release(enclave); /* calls still in flight keep it mapped */
    return SGX_SUCCESS;
}
