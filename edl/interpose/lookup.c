/* Finds the real uRTS functions behind the hooks. It also replaces dlsym() and dlopen(), so that a
 * program that looks the uRTS up by itself gets the hooks too. */
#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "interpose.h"

typedef __typeof__(dlsym) dlsym_function;

// clang-format off
#define HOOKED(name) [URTS_##name] = {#name, (void *)(name), NULL}
// clang-format on

/* This library is linked with -Bsymbolic, so these names mean its own hooks even when it is
 * injected into a running process. */
struct replacement urts_functions[N_URTS_FUNCTIONS] = {
    HOOKED(sgx_ecall),
    HOOKED(sgx_ecall_switchless),
    HOOKED(sgx_create_enclave),
    HOOKED(sgx_create_enclave_ex),
    HOOKED(sgx_create_enclave_from_buffer_ex),
    HOOKED(sgx_create_encrypted_enclave),
    HOOKED(sgx_destroy_enclave),
};
struct replacement dlsym_replacement = {"dlsym", (void *)dlsym, NULL};
struct replacement dlclose_replacement = {"dlclose", (void *)dlclose, NULL};
_Atomic unsigned unload_count;

/* Set once the dynamic linker has bound one of the program's calls to a hook. */
static atomic_bool is_linked;
/* Set once a library is opened with RTLD_DEEPBIND, which binds it to its own dependencies in
 * preference to the hooks. */
static atomic_bool has_deep_binds;

/* Marks code that must not be instrumented: a sanitizer calls dlsym(), and so this code, before the
 * sanitizer itself is ready. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

/* Returns the dlsym() of the next preloaded library that has one, or else that of libc. */
EARLY static dlsym_function *next_dlsym(void)
{
    if (!dlsym_replacement.real) {
        dlsym_function *libc_dlsym = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
        dlsym_replacement.real = libc_dlsym(RTLD_NEXT, "dlsym");
    }
    return (dlsym_function *)dlsym_replacement.real;
}

/* Returns `function`, after making sure that its library is never unloaded, since a hook may call
 * the function at any time. */
static void *pinned(void *function)
{
    Dl_info info;
    if (function && dladdr(function, &info) && !dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD)) {
        (void)dlerror();
    }
    return function;
}

static int match_urts(struct dl_phdr_info *object, size_t size, void *result)
{
    const char *file = strrchr(object->dlpi_name, '/');
    (void)size;
    *(const char **)result = object->dlpi_name;
    return file && strstr(file, "_urts");
}

const char *urts_loaded(void)
{
    const char *path;
    return dl_iterate_phdr(match_urts, &path) ? path : NULL;
}

static void *find_behind_hook(const char *name)
{
    void *function = next_dlsym()(RTLD_NEXT, name);
    if (function) {
        return pinned(function);
    }
    /* RTLD_NEXT misses a uRTS that a plug-in loaded, and misses any uRTS if this library was
     * injected. */
    const char *path = urts_loaded();
    void *urts = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    function = urts ? next_dlsym()(urts, name) : NULL;
    (void)dlerror();
    return function;
}

/* Sets the real function, unless another thread has already done so. Returns the one that is
 * set. */
static void *set_real_once(struct replacement *replacement, void *real)
{
    void *before = NULL;
    return atomic_compare_exchange_strong(&replacement->real, &before, real) ? real : before;
}

void *urts_find_real(enum urts_function function)
{
    int saved = errno;
    is_linked = true;
    void *real =
        set_real_once(&urts_functions[function], find_behind_hook(urts_functions[function].symbol));
    errno = saved;
    return real;
}

/* Returns whether the hook forwards to `found`; a hook with no real function yet is given one here.
 * The hook may instead forward to a stub library that is itself looking up the uRTS. That stub must
 * get the real function, since the hook would only call the stub again. */
static bool forwards_to(struct replacement *replacement, void *found)
{
    void *real = replacement->real;
    if (!real) {
        real = is_linked ? find_behind_hook(replacement->symbol) : NULL;
        real = set_real_once(replacement, real ? real : pinned(found));
    }
    return real == found;
}

/* Redirects to the hooks the imports that RTLD_DEEPBIND bound straight to the uRTS. It runs at each
 * dlsym() on a library, which is early enough: a program looks a function up before it calls it. */
static void patch_deep_binds(void *library)
{
    for (size_t i = 0; i < N_URTS_FUNCTIONS; i++) {
        struct replacement *replacement = &urts_functions[i];
        void *found = next_dlsym()(library, replacement->symbol);
        if (found && forwards_to(replacement, found)) {
            patch_imports_permanently(replacement);
        }
    }
    patch_imports_permanently(&dlsym_replacement);
    (void)dlerror();
}

static struct replacement *replacement_for(const char *name)
{
    for (size_t i = 0; i < N_URTS_FUNCTIONS; i++) {
        if (!strcmp(name, urts_functions[i].symbol)) {
            return &urts_functions[i];
        }
    }
    return NULL;
}

/* Acts as dlsym(), but returns the hook in place of a uRTS function that the hook forwards to. */
static void *look_up_in(void *library, const char *name)
{
    if (has_deep_binds && library != RTLD_DEFAULT) {
        patch_deep_binds(library);
    }
    void *found = next_dlsym()(library, name);
    struct replacement *replacement = found ? replacement_for(name) : NULL;
    if (!replacement || (library == RTLD_DEFAULT && found != replacement->hook)) {
        return found;
    }
    if (found == replacement->hook) {
        if (replacement->real || find_behind_hook(name)) {
            return found;
        }
        /* A program that asks whether the uRTS is loaded must not take the hook for it. */
        next_dlsym()(RTLD_NEXT, name); /* this fails, and so sets the message for dlerror() */
        return NULL;
    }
    return forwards_to(replacement, found) ? replacement->hook : found;
}

EARLY __attribute__((used)) static dlsym_function *choose_dlsym(void *library, const char *name)
{
    if (library == RTLD_DEFAULT) {
        return name[0] == 's' && name[1] == 'g' && replacement_for(name) ? look_up_in
                                                                         : next_dlsym();
    }
    return library == RTLD_NEXT ? next_dlsym() : look_up_in;
}

EARLY __attribute__((used)) static void *choose_dlopen(const char *file, int flags)
{
    static void *_Atomic next;
    (void)file;
    if (flags & RTLD_DEEPBIND) {
        has_deep_binds = true;
    }
    if (!next) {
        next = next_dlsym()(RTLD_NEXT, "dlopen");
    }
    return next;
}

/* dlsym() and dlopen() behave according to their caller, whom they find by the return address. So
 * their replacements only call `chooser` to pick a function, and then jump to it with the original
 * return address in place. */
// clang-format off
#define DEFINE_DISPATCHER(name, chooser)                                                           \
    __asm__(".pushsection .text\n"                                                                 \
            ".globl " #name "\n"                                                                   \
            ".type " #name ", @function\n"                                                         \
            #name ":\n"                                                                            \
            "    .cfi_startproc\n"                                                                 \
            "    endbr64\n"                                                                        \
            "    sub $24, %rsp\n"                                                                  \
            "    .cfi_adjust_cfa_offset 24\n"                                                      \
            "    mov %rdi, (%rsp)\n"                                                               \
            "    mov %rsi, 8(%rsp)\n"                                                              \
            "    call " #chooser "\n"                                                              \
            "    mov (%rsp), %rdi\n"                                                               \
            "    mov 8(%rsp), %rsi\n"                                                              \
            "    add $24, %rsp\n"                                                                  \
            "    .cfi_adjust_cfa_offset -24\n"                                                     \
            "    jmp *%rax\n"                                                                      \
            "    .cfi_endproc\n"                                                                   \
            ".size " #name ", . - " #name "\n"                                                     \
            ".popsection\n")
// clang-format on

DEFINE_DISPATCHER(dlsym, choose_dlsym);
DEFINE_DISPATCHER(dlopen, choose_dlopen);

EXPORT int dlclose(void *handle)
{
    if (!dlclose_replacement.real) {
        dlclose_replacement.real = next_dlsym()(RTLD_NEXT, "dlclose");
    }
    int result = ((__typeof__(dlclose) *)dlclose_replacement.real)(handle);
    unload_count++;
    return result;
}

/* Without this, AddressSanitizer ends a program in which a preloaded library comes before it. */
EARLY EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
