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

enum { GUARD_BYTES = 64 * 1024 };

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static struct enclave *enclaves;
static uint32_t last_number = 1;

static void lose_all(void)
{
    lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    loading = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (struct enclave *enclave = enclaves; enclave; enclave = enclave->next) {
        enclave->lost = true;
    }
}

__attribute__((constructor)) static void watch_fork(void)
{
    pthread_atfork(NULL, NULL, lose_all);
}

struct enclave *enclave_find(sgx_enclave_id_t id)
{
    pthread_rwlock_rdlock(&lock);
    struct enclave *enclave = enclaves;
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
    dlclose(enclave->library); /* first, since destructors use the heap */
    if (enclave->memory) {
        munmap(enclave->memory, enclave->memory_size);
    }
    free(enclave->threads);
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

/* dlopen() shares a library that it knows by file or by name, and enclaves share nothing. */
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

static bool allocate(struct enclave *enclave)
{
    const struct sim_config *config = enclave->image->config;
    size_t stride = GUARD_BYTES + config->stack_bytes;
    size_t size = config->heap_bytes + config->threads * stride;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory == MAP_FAILED) {
        return false;
    }
    enclave->memory = memory;
    enclave->memory_size = size;
    enclave->threads = aligned_alloc(_Alignof(struct tcs), config->threads * sizeof(struct tcs));
    for (size_t i = 0; enclave->threads && i < config->threads; i++) {
        char *guard = memory + config->heap_bytes + i * stride;
        mprotect(guard, GUARD_BYTES, PROT_NONE);
        enclave->threads[i] = (struct tcs){.stack_top = guard + stride};
        sem_init(&enclave->threads[i].event, 0, 0);
    }
    return enclave->threads;
}

/* `path` is where the bytes came from, if from a file: debuggers find their symbols by it. */
static sgx_status_t create(const char *path, const void *bytes, size_t size, sgx_enclave_id_t *id)
{
    /* Loading any other library would run its constructors. */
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
    bool fits = enclave->image && enclave->image->version == SIM_VERSION;
    if (!fits || !allocate(enclave)) {
        unload(enclave);
        return fits ? SGX_ERROR_OUT_OF_MEMORY : SGX_ERROR_INVALID_VERSION;
    }
    enclave->image->load(enclave->memory, enclave->memory_size);

    pthread_rwlock_wrlock(&lock);
    *id = enclave->id = (uint64_t)getpid() << 32 | ++last_number;
    enclave->next = enclaves;
    enclaves = enclave;
    pthread_rwlock_unlock(&lock);
    return SGX_SUCCESS;
}

static sgx_status_t create_from_file(const char *name, sgx_enclave_id_t *id)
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
    sgx_status_t status = create(path, bytes, size, id);
    munmap(bytes, size);
    return status;
}

/* The simulator launches anything and has no optional features, so it ignores most of this. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

EXPORT sgx_status_t sgx_create_enclave(const char *file_name, int debug, sgx_launch_token_t *token,
                                       int *token_updated, sgx_enclave_id_t *eid,
                                       sgx_misc_attribute_t *attributes)
{
    return create_from_file(file_name, eid);
}

EXPORT sgx_status_t sgx_create_enclave_ex(const char *file_name, int debug,
                                          sgx_launch_token_t *token, int *token_updated,
                                          sgx_enclave_id_t *eid, sgx_misc_attribute_t *attributes,
                                          uint32_t features, const void *feature_data[32])
{
    return create_from_file(file_name, eid);
}

EXPORT sgx_status_t sgx_create_enclave_from_buffer_ex(uint8_t *image, size_t size, int debug,
                                                      sgx_enclave_id_t *eid,
                                                      sgx_misc_attribute_t *attributes,
                                                      uint32_t features,
                                                      const void *feature_data[32])
{
    return image && eid ? create(NULL, image, size, eid) : SGX_ERROR_INVALID_PARAMETER;
}

// NOLINTEND(misc-unused-parameters)

EXPORT sgx_status_t sgx_destroy_enclave(sgx_enclave_id_t eid)
{
    pthread_rwlock_wrlock(&lock);
    struct enclave **link = &enclaves;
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
